"""Placeholders, glossaries and memories on plain text."""

import re

import pytest

import seq2seq
from helpers import NUMBERS, s2s, toy_config, write_tsv
from seq2seq.inference.glossary import Glossary, Term
from seq2seq.text.placeholders import Placeholders
from seq2seq.text.special_tokens import MARKERS


def translate(model, lines, *options):
    return s2s("test", "--model", model, *options, input="\n".join(lines) + "\n").stdout.splitlines()


def test_a_taught_model_puts_new_placeholders_in_their_places(taught):
    lines = ["one {{ first }} two three", "%(count)i four five <br/>", "six :user one", "two two"]
    expected = [" ".join(NUMBERS.get(word, word) for word in line.split()) for line in lines]
    assert translate(taught, lines, "--protect", ":[a-z]+") == expected
    assert not set("".join(translate(taught, lines, "--nbest=5"))) & set(MARKERS)


@pytest.mark.parametrize("beam", [1, 5])
def test_even_noise_keeps_placeholders_and_their_order(untrained, beam):
    lines = [
        "one %s two %d",
        "<b>one</b> and <i>{x}</i>",
        "%(a)s%(b)s",
        "2 of {n} 3",
        "six 100%% " + " ".join(["%s"] * 5),
    ]
    result = s2s("test", "--model", untrained, "--placeholders", f"--beam={beam}", input="\n".join(lines))
    assert "untranslated" not in result.stderr
    for line, output in zip(lines, result.stdout.splitlines(), strict=True):
        assert sorted(Placeholders().find(output)) == sorted(Placeholders().find(line))
        assert re.findall("%[sd]|<[^>]*>", output) == re.findall("%[sd]|<[^>]*>", line)


def test_a_line_whose_placeholders_cannot_be_kept_is_copied_and_counted(trained):
    lines = ["one two three", "one {n, plural, one {a} other {b}}", "one %s %s %s %s two"]
    result = s2s("test", "--model", trained, "--placeholders", "--max-length=3", input="\n".join(lines))
    assert result.stdout.splitlines() == ["eins zwei drei", *lines[1:]]
    assert "2 of 3 lines stay untranslated" in result.stderr


def test_a_line_of_nothing_but_placeholders_is_copied(untrained):
    assert translate(untrained, ["%s: {a}", "...", ""], "--placeholders") == ["%s: {a}", "...", ""]


def test_terms_are_whole_words_and_the_longer_wins():
    glossary = Glossary([("file", "Datei"), ("file name", "Dateiname"), ("US", "USA"), ("狗", "dog"), ("file", "Akte")])
    assert glossary.terms_in("File name of us, profile") == [Term(("Dateiname",))]
    found = glossary.terms_in("a file, a FILE in the US 小狗跑")
    assert [term.translations for term in found] == [("Datei", "Akte"), ("USA",), ("dog",)]
    outputs = "Rot ist", "ist rot.", "ist Rot", "rote"
    assert [Term(("rot",)).is_used_in(text) for text in outputs] == [True, True, False, False]


def test_a_glossary_is_followed_and_leaves_other_lines_alone(trained, tmp_path):
    glossary = write_tsv(tmp_path / "terms.tsv", [("two", "zwo"), ("five six", "elf Stück"), ("one", "eins")])
    lines = ["one two three", "four five six", "three one four"]
    first, second, third = translate(trained, lines, "--glossary", glossary)
    assert {"eins", "zwo"} <= set(first.split())
    assert " elf Stück " in f" {second} "
    assert third == "drei eins vier"


def test_the_memory_wins_unless_its_placeholders_differ(taught, tmp_path):
    memory = write_tsv(tmp_path / "memory.tsv", [("one two", "Zwölf"), ("one two", "später"), ("three %s", "drei")])
    outputs = translate(taught, ["one  two", "one two three", "three %s"], "--memory", memory, "--placeholders")
    assert outputs == ["Zwölf", "eins zwei drei", "drei %s"]


def test_a_term_may_hold_digits_and_signs(trained, tmp_path):
    glossary = write_tsv(tmp_path / "terms.tsv", [("two", "K2"), ("one", "R&D")])
    (output,) = translate(trained, ["one %s two"], "--glossary", glossary, "--placeholders")
    assert [part for part in ("K2", "R&D", "%s") if part not in output] == []


def test_a_model_that_cannot_write_a_stand_in_translates_between_the_placeholders(tmp_path):
    run = seq2seq.train(toy_config(tmp_path, train__max_steps=1))  # of words, among which is no number
    result = s2s("test", "--model", run.path, "--placeholders", input="one {a} two: <b>%s</b> 100%%")
    words = rf"(?:{'|'.join([*NUMBERS, *NUMBERS.values()])}| )+"
    assert re.fullmatch(rf"{words} {{a}} {words} <b>%s</b> 100%%\n", result.stdout)
    assert "1 of 1 lines were translated in parts" in result.stderr


@pytest.mark.parametrize("option", ["--glossary", "--memory"])
def test_a_file_that_is_read_backwards_gets_a_warning(trained, tmp_path, option):
    table = write_tsv(tmp_path / "terms.tsv", [("German", "English"), ("zwo", "two")])
    command = "test", "--model", trained, option, table
    assert "--source-lang" in s2s(*command, input="two\none\n").stderr.partition("Warning")[2]
    right = s2s(*command, "--source-lang=en", "--target-lang=de", input="two\none\n")
    assert "zwo" in right.stdout.split()
    assert "--source-lang" not in right.stderr
    assert "--source-lang" not in s2s(*command, input="one\n").stderr  # no term applies, and nothing is wrong


@pytest.mark.parametrize("option", ["--glossary", "--memory"])
def test_a_glossary_or_memory_may_have_a_third_column(trained, tmp_path, option):
    (table := tmp_path / "terms.tsv").write_text("two\tzwo\tsaid on the phone\none\toans\tin Bavaria\n")
    assert "zwo" in translate(trained, ["two"], option, table)[0].split()
    table.write_text("Source\tTarget\tTranslation\ntwo\tzwei\tzwo\n")
    assert f"{option}-columns" in s2s("test", "--model", trained, option, table, input="two", status=2).stderr
    assert "zwo" in translate(trained, ["two"], option, table, f"{option}-columns=1,3")[0].split()
