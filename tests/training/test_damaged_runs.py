"""Run folders whose files have been edited, emptied or deleted."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

import seq2seq
from helpers import COMMAND, ROOT, changed, config_file, events, last_weights, s2s, snapshot, toy_config
from properties import for_random_cases
from seq2seq.inference import evaluation

ODD_VALUES = [-7, -1, 0, 1, 3, 10**9, 10**30, 0.5, 1e-320, 1e308, math.nan, math.inf, True, None, "", "x", [], [0], {}]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A run of 8 steps. Its best weights are those of step 2, and it has only the checkpoints of steps 6 and 8."""
    settings = {"train__checkpoint_every": 2, "train__keep_checkpoints": 2, "train__schedule": "constant"}
    config = toy_config(tmp_path_factory.mktemp("original"), threads=1, train__max_steps=8, **settings)
    real, scores = evaluation.TestSet.evaluate, iter([100, 3, 2, 1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation.TestSet, "evaluate", lambda *a: real(*a)._replace(bleu=next(scores)))
        seq2seq.train(config)
    return config


@pytest.fixture(scope="module")
def weights_at_step_9(original):
    copy = shutil.copytree(original["output"], original["output"] + "-longer")
    return last_weights(seq2seq.train(changed(original, output=copy, train__max_steps=9)))


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original["output"], tmp_path / "run")


def resume(config, run, steps=9):
    """Train on in this folder, and return the log."""
    return s2s("train", "--config", config_file(changed(config, output=run, train__max_steps=steps))).stderr


def replace_in(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-4] ^= 1  # This is the lowest bit of the last number, which stays finite.
    path.write_bytes(content)


def spoil_the_metadata(path):
    save_file(load_file(path), path, {"best": "{"})


def make_a_link(path):
    path.symlink_to(path.rename(path.parent.parent.parent / path.name))


MODEL_DAMAGE = {
    "a lost comma": lambda model: replace_in(model / "config.json", b'"heads": 2,', b'"heads": 2'),
    "a misspelt key": lambda model: replace_in(model / "config.json", b'"heads"', b'"haeds"'),
    "a value that still loads": lambda model: replace_in(model / "config.json", b'"heads": 2', b'"heads": 4'),
    "no config": lambda model: (model / "config.json").unlink(),
    "another word": lambda model: replace_in(model / "symbols.json", b"eins", b"uno"),
    "no tokenizer": lambda model: (model / "symbols.json").unlink(),
    "no weights": lambda model: (model / "model.safetensors").unlink(),
    "empty weights": lambda model: (model / "model.safetensors").write_bytes(b""),
    "a flipped bit": lambda model: flip_a_bit(model / "model.safetensors"),
    "bad metadata": lambda model: spoil_the_metadata(model / "model.safetensors"),
    "linked weights": lambda model: make_a_link(model / "model.safetensors"),
    "no folder": shutil.rmtree,
    "a file for the folder": lambda model: (shutil.rmtree(model), model.write_text("mine")),
}


@pytest.mark.parametrize("damage", MODEL_DAMAGE)
def test_the_best_weights_survive_damage_to_the_model_folder(original, run, damage):
    best = snapshot(run / "model")
    MODEL_DAMAGE[damage](run / "model")
    assert "missing or damaged" in resume(original, run, steps=8)
    assert snapshot(run / "model") == best
    assert "missing or damaged" not in resume(original, run)
    assert snapshot(run / "model") == best


def test_a_typo_in_the_config_is_kept_aside_and_needs_no_backup(original, run):
    best = snapshot(run / "model")
    (run / "best.safetensors").unlink(missing_ok=True)
    MODEL_DAMAGE["a misspelt key"](run / "model")
    resume(original, run)
    assert snapshot(run / "model") == best
    assert "haeds" in (run / "damaged-config.json").read_text()


def test_a_damaged_backup_never_replaces_the_best_weights(original, run):
    best = snapshot(run / "model")
    flip_a_bit(run / "best.safetensors")
    MODEL_DAMAGE["no config"](run / "model")
    resume(original, run)
    assert snapshot(run / "model") == best


def test_with_no_copy_of_the_best_weights_the_loss_is_told_and_their_score_forgotten(original, run):
    shutil.rmtree(run / "model")
    (run / "best.safetensors").unlink(missing_ok=True)
    assert "No copy is left of the best weights, of step 2" in resume(original, run, steps=8)
    assert "The best model, of step 9" in resume(original, run)


def edit_json(path, keys, value):
    content = inner = json.loads(path.read_text())
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = value
    path.write_text(json.dumps(content))


def places(value, keys=()):
    """Yield the keys that lead to each value inside this one."""
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in inner:
        yield (*keys, key)
        yield from places(part, (*keys, key))


def mutate_json(path, chance):
    """Replace or remove one value. In a state.json, it is mostly a value of the progress."""
    before = json.loads(path.read_text())
    while True:
        content = inner = json.loads(path.read_text())
        top = chance.choice([key for key in content if key != "format_version"])
        if "progress" in content and chance.random() < 0.5:
            top = "progress"
        keys = chance.choice([(top,), *places(content[top], (top,))])
        for key in keys[:-1]:
            inner = inner[key]
        if chance.random() < 0.2:
            del inner[keys[-1]]
        else:
            inner[keys[-1]] = chance.choice(ODD_VALUES)
        if content != before:
            path.write_text(json.dumps(content))
            return


def as_version_1(run):
    """Rewrite the checkpoints as the first release saved them, with no checksum of the state itself."""
    for path in run.glob("checkpoints/*/state.json"):
        state = json.loads(path.read_text()) | {"format_version": 1}
        state.pop("checksum", None)
        state["progress"].pop("best_checksum", None)
        path.write_text(json.dumps(state))


def test_a_negative_position_does_not_hang(original, run):
    as_version_1(run)
    edit_json(run / "checkpoints/step-8/state.json", ("progress", "position"), -7)
    path = config_file(changed(original, output=run, train__max_steps=9))
    result = subprocess.run([*COMMAND, "train", "--config", path], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0
    assert "step-8 is damaged, and is not used: state.json: progress.position" in result.stderr


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("progress", "seconds"), math.nan),
        (("progress", "step"), 6),
        (("progress", "step"), 800),
        (("progress", "position"), 600),
        (("progress", "epoch"), 10**6),
        (("progress", "stopped_by"), "boredom"),
        (("progress", "metrics_bytes"), -1),
        (("progress", "best", "step"), 99),
        (("optimizer_steps",), -1),
        (("checksums",), {}),
        (("recipe", "settings", "model.dim"), "wide"),
        (("recipe", "automatic", "train"), 1),
    ],
    ids=str,
)
def test_an_impossible_value_marks_a_checkpoint_of_version_1_as_damaged(original, run, weights_at_step_9, keys, value):
    as_version_1(run)
    edit_json(run / "checkpoints/step-8/state.json", keys, value)
    log = resume(original, run)
    assert "step-8 is damaged" in log
    assert f"Resuming from {run / 'checkpoints/step-6'}" in log
    assert last_weights(run) == weights_at_step_9
    assert [event["step"] for event in events(run, "train")] == list(range(1, 10))


def test_any_changed_value_marks_a_checkpoint_as_damaged(original, run, weights_at_step_9):
    def check(chance):
        shutil.rmtree(run)
        shutil.copytree(original["output"], run)
        mutate_json(run / "checkpoints/step-8/state.json", chance)
        assert "step-8 is damaged" in resume(original, run)
        assert last_weights(run) == weights_at_step_9

    for_random_cases(10, check)


def test_no_value_in_a_checkpoint_of_version_1_gives_a_traceback(tmp_path, monkeypatch):
    """Without a checksum, a wrong value that is possible cannot be told from a right one."""
    samples = ROOT / "tests/formats/v1"
    monkeypatch.chdir(tmp_path)
    shutil.copy(samples / "pairs.tsv", tmp_path)

    def check(chance):
        name = chance.choice(["prose", "symbols"])
        shutil.rmtree(name, ignore_errors=True)
        shutil.copytree(samples / name, name)
        mutate_json(Path(name, "checkpoints/step-30/state.json"), chance)
        config = json.loads((samples / f"{name}.json").read_text("utf-8"))["config"]
        try:
            assert seq2seq.train(changed(config, train__max_steps=31)).steps in (30, 31)
        except seq2seq.InputError as error:
            assert "no whole checkpoint" in str(error) or "cannot be resumed" in str(error)  # noqa: PT017

    for_random_cases(25, check)


def test_the_layout_of_a_state_does_not_matter(original, run):
    path = run / "checkpoints/step-8/state.json"
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    assert "damaged" not in resume(original, run)


@pytest.mark.parametrize("name", ["run.json", "data/manifest.json"])
def test_no_value_in_the_record_or_the_manifest_changes_the_training(original, run, weights_at_step_9, name):
    def check(chance):
        shutil.rmtree(run)
        shutil.copytree(original["output"], run)
        mutate_json(run / name, chance)
        resume(original, run)
        assert last_weights(run) == weights_at_step_9

    for_random_cases(8, check)


@pytest.mark.parametrize("name", ["checkpoints/step-8/state.json", "run.json", "data/manifest.json"])
@pytest.mark.parametrize("content", ["[]", "[" * 100_000], ids=["a list", "deep"])
def test_json_of_another_shape_is_named_as_damaged(original, run, weights_at_step_9, name, content):
    (run / name).write_text(content)
    assert "damaged" in resume(original, run)
    assert last_weights(run) == weights_at_step_9


LOG_DAMAGE = {
    "emptied": lambda log: log.write_text(""),
    "deleted": Path.unlink,
    "rotated": lambda log: (log.rename(log.with_suffix(".log.1")), log.touch()),
    "cut to its end": lambda log: log.write_bytes(log.read_bytes()[-200:]),
}


@pytest.mark.parametrize("damage", LOG_DAMAGE)
@pytest.mark.parametrize("has_checkpoints", [True, False])
def test_a_run_goes_on_without_its_log(original, run, weights_at_step_9, damage, has_checkpoints):
    LOG_DAMAGE[damage](run / "train.log")
    if not has_checkpoints:
        shutil.rmtree(run / "checkpoints")
        shutil.rmtree(run / "model")
    resume(original, run)
    assert last_weights(run) == weights_at_step_9
    assert b"Finished by max_steps after 9 steps" in (run / "train.log").read_bytes()


def test_another_programs_files_of_the_same_names_are_not_taken_for_a_run(original, tmp_path):
    for name in ("train.log", "config.yaml", "run.json", "data/manifest.json", "checkpoints/step-1/state.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("" if name == "train.log" else "{}")
    before = snapshot(tmp_path)
    with pytest.raises(seq2seq.InputError, match="is no s2s run"):
        seq2seq.train(changed(original, output=tmp_path))
    assert snapshot(tmp_path) == before
