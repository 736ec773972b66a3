import hashlib
import json
import shutil
from pathlib import Path

from examples import follow
from helpers import SAMPLES
from seq2seq.data import datasets, fetching


def test_the_page_on_corpora(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLES, "corpora/samples")
    # Nothing is downloaded here. tests/cli/test_fetch.py does that, from a server of its own.
    content = b"A dog runs.\n"
    files = {"train.en": (len(content), hashlib.sha256(content).hexdigest())}
    monkeypatch.setitem(datasets.corpora(), "multi30k", datasets.find("multi30k").model_copy(update={"files": files}))
    monkeypatch.setattr(fetching, "_download", lambda *_: content)

    *checks, listed, _, _ = follow("docs/corpora.md")
    assert [check.stdout.partition(",")[0] for check in checks] == ["8 usable pairs"] * 4
    assert Path("from-memory/model/model.safetensors").is_file()
    assert "multi30k" in listed.stdout
    assert Path("corpora/multi30k/train.en").read_bytes() == content
    assert json.loads(Path("by-letters/model/symbols.json").read_bytes())["type"] == "char"
