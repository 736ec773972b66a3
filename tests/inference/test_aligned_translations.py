"""Alignments count the words of the line as it was given, whatever the pipeline has done to it."""

import json

import numpy as np
import pytest

import seq2seq
from helpers import s2s
from seq2seq.inference import alignment


@pytest.fixture
def _diagonal_attention(monkeypatch):
    """Make each target token look at the source token with its index. The toy language is word for word."""

    def diagonal(loaded, workers, pairs):
        return [np.eye(len(target) - 1, len(source) - 1) for source, target in pairs]

    monkeypatch.setattr(alignment, "_token_attention", diagonal)


@pytest.mark.usefixtures("_diagonal_attention")
@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("  one\ttwo  three ", {}),
        ("one two three four five six " * 16, {}),
        ("one two three", {"memory": {"one two three": "drei zwei eins"}}),
        ("one two three", {"nbest": 3}),
        ("", {}),
    ],
    ids=["spaces", "pieces", "memory", "nbest", "blank"],
)
def test_word_for_word_attention_links_each_word_to_its_like(trained, line, options):
    (result,) = seq2seq.load(trained).search([line], alignment=True, **options)
    assert result.alignment == [(word, word) for word in range(len(line.split()))]


@pytest.mark.usefixtures("_diagonal_attention")
def test_the_words_after_a_placeholder_of_several_words_keep_their_numbers(taught):
    (result,) = seq2seq.load(taught).search(["one {{ first }} two three"], alignment=True, placeholders=True)
    assert result.text == "eins {{ first }} zwei drei"
    assert result.alignment == [(word, word) for word in range(6)]


@pytest.mark.parametrize("line", ["%s: {a} ...", "one {n, plural, other {a b}}"])
def test_a_copied_line_is_linked_word_for_word(untrained, line):
    (result,) = seq2seq.load(untrained).search([line], alignment=True, placeholders=True)
    assert result.alignment == [(word, word) for word in range(len(line.split()))]


def test_a_placeholder_is_linked_to_itself_whatever_the_attention(untrained):
    line = 'one <a href="x" id="y"> two %s three {n} %s'
    (result,) = seq2seq.load(untrained).search([line], alignment=True, placeholders=True)
    source, target = line.split(), result.text.split()
    for word in ("<a", 'href="x"', 'id="y">', "%s", "{n}"):
        assert all(word in source[i] for i, j in result.alignment if target[j] == word)
    for i in (1, 2, 3, 5, 7, 8):
        assert any(source[i] in target[j] for linked, j in result.alignment if linked == i)


def test_the_command_prints_alignments_in_both_formats(trained):
    lines, command = ["one two three", ""], ("test", "--model", trained, "--alignment")
    expected = seq2seq.load(trained).search(lines, alignment=True)[0].alignment
    assert sorted(target for _, target in expected) == [0, 1, 2]
    records = map(json.loads, s2s(*command, "--format=jsonl", input="one two three\n\n").stdout.splitlines())
    assert [record["alignment"] for record in records] == [[list(link) for link in expected], []]
    links = " ".join(f"{source}-{target}" for source, target in expected)
    assert s2s(*command, input="one two three\n\n").stdout == f"eins zwei drei\t{links}\n\t\n"
    assert "needs --format jsonl" in s2s(*command, "--nbest=2", input="one", status=2).stderr
