"""The commands of docs/serving.md run as they stand, but on a free port, and its limits are the real ones."""

import json
import shlex
import shutil
from urllib.parse import urlencode

from examples import blocks, run
from helpers import ROOT, needs, toy_pairs
from servers import serving

PAGE = "docs/serving.md"


def test_the_page(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained / "model", "run")
    _, serve, curl, train = (line for _, block in blocks(PAGE, "sh") for line in block.splitlines())
    with serving(*shlex.split(serve)[3:], languages=()) as server:
        fields = dict(word.split("=") for word in shlex.split(curl) if "=" in word)
        _, answer = server.request("/translate", urlencode(fields).encode())
        assert list(answer) == list(json.loads(blocks(PAGE, "json")[0][1]))
        for source, target in toy_pairs(30):
            assert server.request("/suggest", {**fields, "q": source, "s": target})[0] == 200
    assert "better/model" in run(train, ["--set=train.max_steps=2"]).stderr


def test_the_limits():
    needs("aiohttp")
    from seq2seq.serving import batcher, parameters

    text = (ROOT / PAGE).read_text("utf-8")
    assert f"{parameters.MAX_CHARACTERS:,} characters, {parameters.MAX_TEXTS:,} texts" in text
    assert f"{batcher.MAX_REQUESTS} requests that wait, or {batcher.MAX_WAITING_CHARACTERS:,} characters" in text
    assert f"{parameters.STALL_SECONDS} s to send" in text
