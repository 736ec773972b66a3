"""The commands of docs/linguistics.md run as they stand, but for their length."""

import re
from pathlib import Path

from examples import follow
from helpers import toy_pairs, write_lines, write_tsv


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lemmas = [consonant + vowel for consonant in "bdfgk" for vowel in "aeiou"]
    rows = [f"{lemma}\t{lemma}{end}\tV;{tense}" for lemma in lemmas for end, tense in (("s", "PRS"), ("t", "PST"))]
    for name, lines in {"forms": rows, "gold": rows[:4], "wanted": rows[:3]}.items():
        write_lines(Path(f"{name}.tsv"), ["lemma\tform\tfeatures", *lines])
    for seed, (name, count) in enumerate({"pairs": 60, "dev": 5, "test": 8}.items()):
        write_tsv(Path(f"{name}.tsv"), toy_pairs(count, seed))
    write_lines(Path("text.de"), [target for _, target in toy_pairs(10, 7)])
    write_tsv(Path("new.tsv"), [(source, target.replace("e", "ə")) for source, target in toy_pairs(30)])

    for name, vowel in (("es-shp", "a"), ("es-cni", "o"), ("es-cni.test", "o")):
        write_tsv(Path(f"{name}.tsv"), [(source, target.replace("e", vowel)) for source, target in toy_pairs(30)])

    *_, compared, adapted = follow("docs/linguistics.md")
    assert len(Path("items.jsonl").read_text("utf-8").splitlines()) == 4
    assert len(Path("wanted.txt").read_text("utf-8").splitlines()) == 3
    assert re.search(r"^both +\d", compared.stdout, re.M)
    assert "ə" in adapted.stderr.partition("vocabulary gains")[2]
