"""What any release has saved opens for ever. The samples here are never changed: a new format gets a new folder.

Each folder holds corpora, configs with their runs, and what those runs computed. Those in v1 are models and checkpoints
alone. Those in v1-0.1.0 are whole run folders and a graph, which `record.py` wrote with that release. The one in
v2-plugin is a user's own model, and the one in v2-real-text has protections, a lexicon and a confidence. The one in
v2-languages is a multilingual ensemble that copies unseen letters, and was given a search.json. The one in v2-t5 is
a T5 with random weights that has gained a letter and a low-rank update. The model in shortlist-1 has a shortlist.
These tests use only public names, so that they hold however the code is arranged.
"""

import json
import runpy
import shutil
from pathlib import Path

import pytest

import seq2seq
from seq2seq import graph, optim

HERE = Path(__file__).parent
RUNS = sorted(path.with_suffix("") for path in HERE.glob("v*/*.json"))
WHOLE_RUNS = [run for run in RUNS if (run / "data").is_dir()]
GRAPHS = sorted(HERE.glob("v*/graph/classifier.*"))


def name_of(path):
    return path.relative_to(HERE).as_posix()


def read_json(path):
    return json.loads(path.read_bytes())


def resume(run):
    """Train a copy of this sample on, from the folder above it. Return the new losses in training and in validation."""
    saved = read_json(run.with_suffix(".json"))
    config, steps = saved["config"], saved["config"]["train"]["max_steps"]
    config["train"] |= {"max_steps": steps + len(saved["next_losses"]), "log_every": 1}
    lines = (seq2seq.train(config).path / "metrics.jsonl").read_text().splitlines()
    later = [event for event in map(json.loads, lines) if event["step"] > steps]
    return ([event["loss"] for event in later if event["event"] == kind] for kind in ("train", "valid"))


@pytest.fixture(autouse=True)
def _with_its_plugin(request):
    """Register the model types of a sample that has a plugin beside it, as importing that file would."""
    run = request.node.callspec.params.get("run") if hasattr(request.node, "callspec") else None
    if run and (plugin := run.with_name("plugin.py")).exists():
        runpy.run_path(str(plugin))


@pytest.fixture
def copied(run, tmp_path, monkeypatch):
    """A copy of the sample, with the working directory where its config expects it."""
    monkeypatch.chdir(shutil.copytree(run.parent, tmp_path / "copy"))
    return Path(run.name)


def test_there_is_a_sample_of_each_kind():
    names = {"transformer", "lstm", "word-list", "language-model"}
    assert {run.name for run in WHOLE_RUNS if run.parent.name == "v1-0.1.0"} == names
    assert {path.suffix for path in GRAPHS} == {".graphml", ".json", ".pb", ".pbtxt"}


def test_the_versions_that_are_written_today_have_samples(tmp_path):
    data = {"train": HERE / "v1/pairs.tsv", "valid": "none", "tokenizer": "word"}
    run = seq2seq.train({"output": tmp_path / "run", "data": data, "model": {"dim": 8}, "train": {"max_steps": 1}})
    for name in ("config.json", "state.json"):
        version = read_json(run.path / "checkpoints/step-1" / name)["format_version"]
        assert version in {read_json(path)["format_version"] for path in HERE.rglob(name)}


@pytest.mark.parametrize("run", RUNS, ids=name_of)
def test_it_computes_as_it_did(run):
    saved = read_json(run.with_suffix(".json"))
    (checkpoint,) = (run / "checkpoints").iterdir()
    for path in (run, run / "model", checkpoint):
        model = seq2seq.load(path)
        if "prompt" in saved:
            assert model.sample(saved["prompt"], 20, seed=1) == saved["sample"]
        else:
            sources, options = saved["sources"], saved.get("options", {})
            assert model.translate(sources, **options) == saved["translations"]
            assert model.score(sources, saved["targets"], **options) == pytest.approx(saved["scores"], rel=1e-4)


def test_a_stored_search_is_what_it_was():
    saved, model = read_json(HERE / "v2-languages/words.json"), seq2seq.load(HERE / "v2-languages/words")
    tuned, usual = (model.search(saved["sources"], target_lang="fr", length_penalty=penalty) for penalty in (None, 1))
    assert [result.score for result in tuned] == pytest.approx(saved["tuned_scores"], rel=1e-3)
    assert tuned[0].score > usual[0].score


def test_a_fitted_confidence_is_what_it_was():
    saved = read_json(HERE / "v2-real-text/captions.json")
    results = seq2seq.load(HERE / "v2-real-text/captions").search(saved["sources"])
    assert [result.confidence for result in results] == pytest.approx(saved["confidence"], abs=0.002)


@pytest.mark.parametrize("run", RUNS, ids=name_of)
def test_it_resumes_as_it_did(run, copied):
    """The same losses show that the optimizer's state, the data order and dropout all mean what they meant."""
    saved = read_json(run.with_suffix(".json"))
    train_losses, valid_losses = resume(copied)
    assert train_losses == pytest.approx(saved["next_losses"], rel=1e-3)
    if run in WHOLE_RUNS:
        assert valid_losses == pytest.approx(saved["next_valid_losses"], rel=1e-3)
        for name in ("metrics.jsonl", "train.log"):
            assert (copied / name).read_bytes().startswith((run / name).read_bytes())
        assert read_json(copied / "run.json")["starts"][:-1] == read_json(run / "run.json")["starts"]


@pytest.mark.parametrize("run", WHOLE_RUNS, ids=name_of)
def test_its_token_ids_and_held_out_slice_are_made_again_as_they_were(run, copied):
    saved = read_json(run.with_suffix(".json"))
    shutil.rmtree(copied / "data")
    train_losses, valid_losses = resume(copied)
    assert train_losses == pytest.approx(saved["next_losses"], rel=1e-3)
    assert valid_losses == pytest.approx(saved["next_valid_losses"], rel=1e-3)


@pytest.mark.parametrize("run", WHOLE_RUNS, ids=name_of)
def test_its_own_config_finds_it_finished(run, copied):
    steps = read_json(run / "run.json")["steps"]
    finished = seq2seq.train(copied / "config.yaml")
    assert (finished.steps, finished.stopped_by) == (steps, "max_steps")
    assert (copied / "model/model.safetensors").read_bytes() == (run / "model/model.safetensors").read_bytes()


@pytest.mark.parametrize("path", GRAPHS, ids=name_of)
def test_a_graph_computes_and_trains_on_as_it_did(path):
    if path.suffix in (".pb", ".pbtxt"):
        pytest.importorskip("google.protobuf")
    saved, g = read_json(path.with_name("results.json")), graph.load(path)
    optimizer = optim.SGD(g.variables.values(), saved["learning_rate"])
    for cost in saved["costs"]:
        assert g.run(["cost"], saved["feeds"]) == [pytest.approx(cost, rel=1e-5)]
        optimizer.step(g.gradients("cost", feeds=saved["feeds"]))


@pytest.mark.parametrize("size", ["encoder_layers", "decoder_layers", "dim", "ffn_dim", "heads"])
def test_a_missing_size_is_never_replaced_by_a_default(tmp_path, size):
    folder = shutil.copytree(HERE / "v1-0.1.0/transformer/model", tmp_path / "model")
    config = read_json(folder / "config.json")
    del config["architecture"][size]
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(seq2seq.InputError, match=f"architecture.{size}"):
        seq2seq.load(folder)


def test_a_saved_shortlist_is_still_used(caplog):
    sources, texts, scores = zip(*read_json(HERE / "shortlist-1/results.json"), strict=True)
    model = seq2seq.load(HERE / "shortlist-1/model")
    results, exact = model.search(sources), model.search(sources, raw=True)
    assert tuple(result.text for result in results) == texts
    assert [result.score for result in results] == pytest.approx(scores, abs=1e-4)
    assert [result.score for result in exact] != pytest.approx(scores, abs=1e-4)
    assert "damaged" not in caplog.text
