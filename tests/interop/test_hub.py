"""Importing by a name on the hub. Nothing here opens a connection."""

import json
import os
import shutil

import pytest
import safetensors.numpy

import small_models
from helpers import needs, s2s, snapshot, spawn


def cached(folder):
    """Return the place of the files of the model some/model, in a cache of the hub at `folder`."""
    repository, commit = folder / "cache/models--some--model", "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    return repository / "snapshots" / commit


def import_offline(folder):
    """Return the exit status and the log."""
    needs("huggingface_hub")
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder / "cache")}
    process = spawn("import", "some/model", "--output", folder / "offline", env=variables)
    log = process.communicate(timeout=120)[1].decode()
    return process.returncode, log


@pytest.mark.parametrize("form", ["marian", "merges and shards"])
def test_a_cached_model_is_imported_offline(tmp_path, form):
    """Both lack a file that the import looks for first, and offline nothing says that the hub lacks it too."""
    model = cached(tmp_path)
    if form == "marian":
        small_models.write_marian(model)
    else:
        small_models.write_gpt2(model)
        names = safetensors.numpy.load_file((model / "model.safetensors").rename(model / "shard.safetensors"))
        index = {"weight_map": dict.fromkeys(names, "shard.safetensors")}
        (model / "model.safetensors.index.json").write_text(json.dumps(index))
    status, log = import_offline(tmp_path)
    assert status == 0, log
    s2s("import", model, "--output", tmp_path / "direct")
    offline, direct = ({p.name: c for p, c in snapshot(tmp_path / name).items()} for name in ("offline", "direct"))
    assert offline == direct


@pytest.mark.parametrize("absent", ["config.json", "model.safetensors", "target_vocab.json"])
def test_a_file_that_the_cache_lacks_is_named_and_the_model_is_not_blamed(tmp_path, absent):
    small_models.write_marian(model := cached(tmp_path))
    shutil.copy(model / "vocab.json", model / "target_vocab.json")
    (model / "tokenizer_config.json").write_text('{"separate_vocabs": true}')
    (model / absent).unlink()
    status, log = import_offline(tmp_path)
    assert status == 1
    assert f"cache of Hugging Face has no {absent}" in log
    assert "HF_HUB_OFFLINE" in log
    assert not (tmp_path / "offline").exists()


def test_a_download_that_breaks_off_gives_a_message(tmp_path, monkeypatch):
    hub = needs("huggingface_hub")

    def download(*arguments, **options):
        raise hub.errors.HTTPError("the peer closed the connection")

    monkeypatch.setattr(hub, "hf_hub_download", download)
    message = s2s("import", "some/model", "--output", tmp_path / "out", status=1).stderr
    assert "cannot be downloaded: the peer closed the connection" in message
