"""The examples of docs/language-models.md."""

from pathlib import Path

from examples import BRIEF, follow
from helpers import s2s, toy_pairs, write_lines


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(Path("book.txt"), ["Once upon a time. The meaning of life is", *(one for one, _ in toy_pairs(1000))])
    write_lines(Path("other.txt"), [source for source, _ in toy_pairs(9, seed=1)])
    # A toy model stands in for the download. tests/interop imports GPT-2 itself.
    s2s("train", "--data", "book.txt", "--output", "gpt2", "--set", "task=lm", *BRIEF)

    _, sampled, scored, continued, tuned = follow("docs/language-models.md", skip=("pip ", "s2s import"))

    assert sampled.stdout.startswith("Once upon")
    assert "perplexity" in scored.stdout
    assert continued.stdout.startswith("The meaning of life is")
    assert "Validation at step 0" in tuned.stderr
