"""The commands of docs/translating.md, and the names in its tables."""

import json
import re
from pathlib import Path

from examples import follow, names_in_table
from helpers import toy_pairs, write_lines, write_tsv
from seq2seq.inference.warning_codes import WarningCode

PAGE = "docs/translating.md"


def test_the_examples_run(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("run", "run2"):
        Path(name).symlink_to(trained)
    write_tsv(Path("test.tsv"), pairs := toy_pairs(6, seed=2))
    write_lines(Path("test.en"), [source for source, _ in pairs])
    write_lines(Path("test.de"), [target for _, target in pairs])

    piped, _, summary, nbest, sampled, aligned, valid, scored, ensemble, model, installation = follow(PAGE)

    assert piped.stdout.count("\n") == 1
    assert len(Path("test.out").read_text("utf-8").splitlines()) == len(pairs)
    assert summary.stdout.startswith("BLEU ")
    records = [json.loads(line) for line in nbest.stdout.splitlines()]
    assert [len(record["nbest"]) for record in records] == [3] * len(pairs)
    assert {*records[0], "alignment"} == names_in_table(PAGE, "N-best lists")
    assert len(sampled.stdout.splitlines()) == 4 * len(pairs)
    assert re.fullmatch(re.escape(piped.stdout[:-1]) + r"\t\d+-\d+( \d+-\d+)*\n", aligned.stdout)
    assert set(json.loads(valid.stdout)) == names_in_table(PAGE, "s2s valid") - {"languages"}
    assert [float(line) < 0 for line in scored.stdout.splitlines()] == [True] * len(pairs)
    assert ensemble.stdout == Path("valid.out").read_text("utf-8")  # since its members are the same model
    assert "decoder.layers.0" in model.stdout
    assert "kernels" in installation.stdout.lower()


def test_every_warning_of_a_line_is_described():
    assert names_in_table(PAGE, "Warnings") == set(WarningCode)
