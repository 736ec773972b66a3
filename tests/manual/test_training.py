"""The examples of docs/training.md."""

import json
import shutil
from pathlib import Path

from examples import follow
from helpers import SAMPLES, toy_pairs, write_lines


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, table, pairs in (("train", "pairs.csv", toy_pairs(60)), ("val", "dev.csv", toy_pairs(5, seed=1))):
        write_lines(Path(f"{name}.en"), [source for source, _ in pairs])
        write_lines(Path(f"{name}.de"), [target for _, target in pairs])
        write_lines(Path(table), ["en,de", *map(",".join, pairs)])
    Path("recipe.yaml").write_text("output: recipe\ndata: {train: pairs.csv}\n")
    shutil.copy(SAMPLES / "sample.tmx", "ours.tmx")

    *_, inspected, frozen = follow("docs/training.md")

    for run in ("run", "small", "recipe", "pets", "adapted", "frozen"):
        assert json.loads(Path(run, "run.json").read_text())["stopped_by"] == "max_steps"
    assert 0 <= float(capsys.readouterr().out) <= 100
    assert sorted(path.name for path in Path("pets/pairs").iterdir()) == ["train-1.jsonl", "valid-1.jsonl"]
    assert "decoder.layers.1.self_attention" in inspected.stdout
    assert "in embedding, encoder." in frozen.stderr
