import json
import shutil
from pathlib import Path

from examples import follow
from helpers import SAMPLES


def test_the_page_for_users_of_seq2seqsharp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLES / "snt", "corpus")
    config = {
        "ModelFilePath": "sample.model",
        "SrcLang": "ENU",
        "TgtLang": "DEU",
        "TrainCorpusPath": "corpus",
        "ValidCorpusPath": "corpus",
        "InputTestFile": "corpus/sample.enu.snt",
        "OutputTestFile": "out.txt",
        "VisualizeNNFilePath": "network.dot",
    }
    Path("train_opts.json").write_text(json.dumps(config))

    _, validated, _, _ = follow("docs/seq2seqsharp.md")
    assert "BLEU" in validated.stdout
    assert len(Path("out.txt").read_text("utf-8").splitlines()) == 8
    assert "BiLSTM to LSTM" in Path("network.dot").read_text("utf-8")
