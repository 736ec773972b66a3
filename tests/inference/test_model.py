import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
from threadpoolctl import ThreadpoolController

import seq2seq
from helpers import ROOT, s2s, snapshot, toy_pairs
from seq2seq import kernels
from seq2seq.storage.migrations import FORMAT_VERSION

SOURCES, TARGETS = zip(*toy_pairs(40, seed=3), strict=True)

LANGUAGE_MODEL = ROOT / "tests/formats/v1/prose"


def test_predict_learn_save_and_load(tmp_path, trained):
    model = seq2seq.load(trained)
    assert model.translate(["one two three"]) == ["eins zwei drei"]
    before = model.score(["one two three"], ["drei drei"])[0]
    losses = [model.learn(["one two three"], ["drei drei"], learning_rate=0.003) for _ in range(40)]
    assert losses[0] == pytest.approx(-before / 3, rel=1e-4)
    assert model.translate(["one two three"]) == ["drei drei"]
    for _ in range(2):  # the second time, over itself
        model.learn(SOURCES, TARGETS)
        model.save(tmp_path / "a, b/é")
        again = seq2seq.load(tmp_path / "a, b/é")
        assert again.translate(SOURCES) == model.translate(SOURCES)
        assert again.score(SOURCES, TARGETS) == model.score(SOURCES, TARGETS)


def test_saving_replaces_nothing_but_the_same_model(tmp_path, trained, untrained):
    seq2seq.load(untrained).save(tmp_path / "other")
    (tmp_path / "notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    for path, message in (
        (tmp_path, "holds other files"),
        (tmp_path / "other", "holds another model"),
        (tmp_path / "notes.txt", "is a file"),
    ):
        with pytest.raises(seq2seq.InputError, match=message):
            seq2seq.load(trained).save(path)
    assert snapshot(tmp_path) == before


def test_batch_size_order_and_threads_change_nothing(trained):
    model = seq2seq.load(trained, threads=2)
    expected = model.translate(SOURCES)
    assert seq2seq.load(trained, threads=1).translate(SOURCES[::-1], batch_tokens=1) == expected[::-1]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.translate, [SOURCES] * 8)) == [expected] * 8


def test_wrong_arguments(trained):
    model = seq2seq.load(trained)
    assert model.translate([]) == model.score([], []) == []
    with pytest.raises(TypeError, match="list of strings"):
        model.translate("one two")
    with pytest.raises(seq2seq.InputError, match="1 sources, but 2 targets"):
        model.score(["a"], ["b", "c"])
    with pytest.raises(seq2seq.InputError, match="limit of 4096 tokens"):
        model.score(["one " * 5000], ["eins"])


def edit_config(**changes):
    def edit(folder):
        config = json.loads((folder / "config.json").read_text())
        for key, value in changes.items():
            (config["architecture"] if key in config["architecture"] else config)[key] = value
        (folder / "config.json").write_text(json.dumps(config))

    return edit


def poison(folder):
    arrays = safetensors.numpy.load_file(folder / "model.safetensors")
    safetensors.numpy.save_file(arrays | {"encoder.norm.gain": np.full(32, np.nan, "f")}, folder / "model.safetensors")


def link_out(folder):
    (folder / "tokenizer.model").symlink_to((folder / "tokenizer.model").rename(folder.parent / "outside"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit_config(format_version=FORMAT_VERSION + 1), "newer than this s2s can read"),
        (edit_config(format_version=None), "another program wrote it"),
        (edit_config(dim=2**20, ffn_dim=2**20, encoder_layers=1000), "disagree"),
        (edit_config(dim=64), "is not a finite float32 array of shape"),
        (edit_config(heads=5), "must be divisible"),
        (edit_config(vocab_size=9), "does not have the size"),
        (edit_config(tokenizers={"../../x": "bpe"}), "tokenizers"),
        (lambda folder: (folder / "config.json").write_text("[" * 10**5), "not a whole s2s model"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"\x80\x04pickle"), "model.safetensors is damaged"),
        (lambda folder: (folder / "tokenizer.model").write_bytes(b""), "not a SentencePiece model"),
        (lambda folder: (folder / "tokenizer.model").unlink(), "tokenizer.model is missing"),
        (poison, "not a finite"),
        (link_out, "link out of the folder"),
    ],
)
def test_a_strangers_malformed_folder_is_refused(tmp_path, trained, damage, message):
    folder = shutil.copytree(trained / "model", tmp_path / "model")
    damage(folder)
    with pytest.raises(seq2seq.InputError, match=message):
        seq2seq.load(folder)


def test_a_runs_own_folders_are_not_saved_over(trained):
    for path in (trained / "model", trained / "checkpoints/step-700"):
        with pytest.raises(seq2seq.InputError, match="belongs to a training run"):
            seq2seq.load(path).save(path)


@pytest.mark.parametrize(
    "call",
    [
        lambda run: seq2seq.load(run, device=0),
        lambda run: seq2seq.load(run, threads="2"),
        lambda run: seq2seq.load(None),
        lambda run: seq2seq.load(run).translate(5),
        lambda run: seq2seq.load(run).translate(["a"], beam="5"),
        lambda run: seq2seq.load(run).score("a", "b"),
        lambda run: seq2seq.load(run).learn(["a"], ["b"], learning_rate="0.1"),
        lambda run: seq2seq.load(run).save(7),
        lambda run: seq2seq.load(LANGUAGE_MODEL).sample(["a"]),
        lambda run: seq2seq.load(LANGUAGE_MODEL).sample(None),
        lambda run: seq2seq.train(5),
    ],
)
def test_an_argument_of_the_wrong_type_is_an_input_error(untrained, call):
    with pytest.raises(seq2seq.InputError):
        call(untrained)


def test_sampling_keeps_to_the_threads_that_it_is_given(monkeypatch):
    """Only BLAS can use several threads for one text."""
    reference, seen = kernels.named("reference"), set()
    multiply = reference.matmul

    def watched(*arguments, **options):
        seen.update(library["num_threads"] for library in blas.info())
        return multiply(*arguments, **options)

    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("this BLAS cannot be limited")
    monkeypatch.setattr(reference, "matmul", watched)
    for module in (kernels.sets, kernels.workers):
        monkeypatch.setattr(module, "active", lambda: reference)
    with blas.limit(limits=2):
        s2s("sample", "--model", LANGUAGE_MODEL, "--length=3", "--threads=1")
    assert seen == {1}


def test_a_data_set_that_can_only_be_indexed_is_translated(untrained):
    class DataSet:
        def __getitem__(self, index):
            return ["one", "two"][index]

    model = seq2seq.load(untrained)
    assert model.translate(DataSet()) == model.translate(["one", "two"])
