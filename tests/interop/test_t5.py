"""The T5 family, against `transformers` on small models with random weights."""

import copy
import json
import shutil
from unittest import mock

import numpy as np
import pytest

import seq2seq
import small_models
from helpers import changed, events, needs, s2s, toy_config, toy_pairs
from seq2seq import autodiff
from seq2seq.inference.loading import int8_copy
from seq2seq.inference.model import loaded_of
from seq2seq.inference.scoring import as_batch, encode_pairs
from seq2seq.interop.t5 import _stack_weights
from seq2seq.models.ensemble import Ensemble
from seq2seq.nn.encoder_decoder import Decoding
from seq2seq.nn.network import Regularization
from seq2seq.nn.relative_positions import bucket_of_distance
from seq2seq.storage.model_folder import read_model
from seq2seq.training.starting import _with_larger_vocabulary


def imported(t5, folder, *options):
    """Return the model's folder and the log."""
    return folder / "t5", s2s("import", t5[0], "--output", folder / "t5", *options).stderr


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("buckets", "reach"), [(32, 128), (8, 6), (64, 256)])
def test_each_distance_has_the_bucket_that_transformers_gives_it(buckets, reach, causal):
    needs("transformers")
    from transformers.models.t5.modeling_t5 import T5Attention

    theirs = T5Attention._relative_position_bucket(needs("torch").arange(-reach, reach + 1), not causal, buckets, reach)
    assert bucket_of_distance(buckets, reach, causal).tolist() == theirs.tolist()


class Gradients(dict):
    """PyTorch's gradients, in the form in which the import reads weights."""

    get = dict.__getitem__

    def concatenate(self, names):
        return np.concatenate([self[name] for name in names])


def test_the_loss_and_every_gradient_agree_with_pytorch(t5, tmp_path):
    torch, theirs, ours = needs("torch"), t5[1], read_model(imported(t5, tmp_path, "--target-lang=de")[0])
    pairs = encode_pairs(ours, *zip(*toy_pairs(4, seed=5), strict=True))
    theirs.zero_grad()
    losses = [theirs(torch.tensor([a]), labels=torch.tensor([b])).loss * len(b) for a, b in pairs]
    sum(losses).backward()
    found = Gradients({name: weight.grad.numpy() for name, weight in theirs.named_parameters()})
    expected = {"embedding.weight": found["shared.weight"], "output": dict.get(found, "lm_head.weight")}
    for stack in ("encoder", "decoder"):
        expected |= _stack_weights(found, stack, 2, ours.network.config.gated)

    parameters = ours.network.parameters()
    with autodiff.Tape() as tape:
        loss = ours.network.loss(as_batch(pairs), Regularization())
    assert float(loss) == pytest.approx(sum(losses).item(), rel=1e-5)
    assert len(parameters) == sum(gradient is not None for gradient in expected.values())
    for name, gradient in zip(parameters, tape.gradients(loss, list(parameters.values())), strict=True):
        np.testing.assert_allclose(gradient, expected[name], atol=1e-3 * abs(expected[name]).max(), err_msg=name)


def test_a_search_scores_its_output_as_a_whole_pass_does(t5, tmp_path):
    loaded = read_model(imported(t5, tmp_path, "--prefix=summarize:")[0])
    batch = as_batch(encode_pairs(loaded, ["one two three"], ["eins zwei drei vier fünf sechs " * 2]))
    decoding, whole = loaded.network.start(batch.source), loaded.network.logits(batch).numpy()
    for position, logits in enumerate(whole):
        before = batch.target.ids[position - 1 : position] if position else None
        np.testing.assert_allclose(decoding.step(before)[0], logits, atol=1e-3)


def test_the_languages_give_the_prefix(t5, tmp_path):
    (plain, advice), (german, log) = imported(t5, tmp_path / "a"), imported(t5, tmp_path / "b", "--target-lang=de_AT")
    assert "Begin each source with its task" in advice
    assert "not known" not in log
    typed = ["translate English to German: one two"]
    expected = seq2seq.load(plain).score(typed, ["eins"])
    assert seq2seq.load(german).score(["one two", *typed], ["eins"] * 2) == pytest.approx(expected * 2, rel=1e-4)
    log = imported(t5, tmp_path / "c", "--source-lang=German", "--target-lang=fr")[1]
    assert "not known to translate German to French, but only English to German" in log


@pytest.mark.parametrize("kept", ["{name}", "<", "Łódź", "\\", "東京"])
def test_a_character_with_no_token_is_kept_or_warned_of(t5, tmp_path, kept):
    model = seq2seq.load(imported(t5, tmp_path, "--target-lang=de")[0])
    assert kept in model.translate([f"one {kept} two"])[0]
    assert "unknown_token" in model.search([f"one {kept} two"], raw=True, beam=1)[0].warnings


def test_only_the_raw_output_may_lack_a_letter_and_it_says_so(t5, tmp_path, monkeypatch):
    model = seq2seq.load(imported(t5, tmp_path, "--target-lang=de")[0])
    unknown, step = 2, Decoding.step

    def favouring_unknown(self, tokens):
        logits = step(self, tokens)
        logits[:, unknown] += 100 * (tokens is None)
        return logits

    monkeypatch.setattr(Ensemble, "can_replay", False)
    monkeypatch.setattr(Decoding, "step", favouring_unknown)
    raw, usual = (model.search(["one two"], raw=raw, beam=1)[0] for raw in (True, False))
    assert ["unknown_token" in result.warnings for result in (raw, usual)] == [True, False]
    assert "unk" not in raw.text


def test_int8_bears_a_feature_that_dwarfs_the_others(t5, tmp_path):
    loaded = read_model(imported(t5, tmp_path, "--target-lang=de")[0])
    gain = loaded.network.decoder.norm.gain
    gain.assign(gain.numpy() * np.r_[300, np.ones(23)])
    loaded.network.output.assign(loaded.network.output.numpy() * np.r_[1 / 300, np.ones(23)])
    batch = as_batch(encode_pairs(loaded, *zip(*toy_pairs(8), strict=True)))
    smoothed, plain = int8_copy(loaded).network, copy.deepcopy(loaded.network)
    plain.quantize()
    for result in (lambda network: network.logits(batch).numpy(), lambda network: network.token_log_probs(batch)):
        errors = [abs(result(network) - result(loaded.network)).mean() for network in (smoothed, plain)]
        assert errors[0] < errors[1] / 3


def test_a_line_with_placeholders_is_translated_whole(t5, tmp_path):
    model = seq2seq.load(imported(t5, tmp_path, "--target-lang=de")[0])
    (result,) = model.search(["one %(name)s two {0}"], placeholders=True)
    assert [result.text.count(one) for one in ("%(name)s", "{0}")] == [1, 1]
    assert "in_parts" not in result.warnings


def test_a_stand_in_may_share_a_token_with_the_sign_that_follows_it_in_the_source(tmp_path):
    """T5 has tokens such as "9,". This model writes its likeliest one, "9.", wherever that is allowed."""
    small_models.write_t5(tmp_path / "t5", ("9,", "9.", "9x", ",", "."))
    s2s("import", tmp_path / "t5", "--target-lang=de", "--output", tmp_path / "model")
    model = seq2seq.load(tmp_path / "model")
    loaded = loaded_of(model)
    tokens, head = loaded.tokenizers.target.tokens(), type(loaded.network.head)
    bonus = np.array([{"9.": 90, "9x": 90, "9,": 60, "</s>": 30}.get(token, 0) for token in tokens], np.float32)
    usual = head.__call__
    favouring = mock.patch.object(head, "__call__", lambda *arguments, **more: usual(*arguments, **more) + bonus)
    with favouring, mock.patch.object(Ensemble, "can_replay", False):
        assert model.translate(["a %s, b", "a %s."], placeholders=True) == ["%s,", "%s."]


def test_a_folder_with_only_a_fast_tokenizer_is_refused_with_a_remedy(tmp_path):
    small_models.write_t5(tmp_path / "t5")
    (tmp_path / "t5/spiece.model").rename(tmp_path / "t5/tokenizer.json")
    assert "Copy that file" in s2s("import", tmp_path / "t5", "--output", tmp_path / "model", status=2).stderr


def test_only_a_new_capital_takes_the_place_of_unknown_and_it_brings_the_others_of_its_language(tmp_path):
    small_models.write_t5(tmp_path / "t5")
    s2s("import", tmp_path / "t5", "--target-lang=de", "--output", tmp_path / "model")
    parent = read_model(tmp_path / "model")
    old, rows = parent.tokenizers, parent.network.embedding.weight.numpy()
    assert old.extended(lambda: [("a", "schön {")]).target.tokens()[old.target.size :] == ["{"]
    new = old.extended(lambda: [("a", "Ärger schön {")])
    assert new.target.tokens()[old.target.size :] == ["{", "Ä", "Ö"]
    brace, *capitals = _with_larger_vocabulary(parent.network, new, 1).embedding.weight.numpy()[-3:]
    unknown = rows[old.target.unknown]
    np.testing.assert_allclose(np.mean(capitals, 0), unknown, atol=1e-6)
    assert not np.allclose(*capitals)
    assert np.linalg.norm(brace - rows.mean(0)) < np.linalg.norm(brace - unknown)


def test_it_goes_out_to_ctranslate2(t5, tmp_path):
    needs("ctranslate2")
    model = imported(t5, tmp_path, "--target-lang=de")[0]
    log = s2s("export", "--model", model, "--format", "ctranslate2", "--output", tmp_path / "export").stderr
    assert "agree within" in log


def test_it_is_fine_tuned_and_keeps_one_embedding_for_new_characters(t5, tmp_path):
    parent = imported(t5, tmp_path, "--target-lang=de")[0]
    config = changed(toy_config(tmp_path), model=None, data__tokenizer=None, train__init_from=parent)
    with (tmp_path / "train.tsv").open("a", encoding="utf-8") as file:
        file.write("one {\teins ł\n")
    run = seq2seq.train(changed(config, train__extend_vocabulary=True))
    before, after = events(run, "valid")
    assert after["loss"] < before["loss"]
    child = read_model(run.path / "model")
    assert child.tokenizers.source.tokens()[-2:] == child.tokenizers.target.tokens()[-2:] == ["{", "ł"]
    assert child.network.source_embedding is child.network.embedding


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_layers": 3}, "it lacks 'encoder.block.2."),
        ({"d_kv": 4}, "not of the shape"),
        ({"vocab_size": 7}, "its vocab_size is 7"),
        ({"relative_attention_max_distance": 2}, "max_distance must be more"),
        ({"feed_forward_proj": "gated-mish"}, "is mish"),
    ],
)
def test_what_cannot_be_imported_is_named_and_leaves_nothing(t5, tmp_path, change, message):
    source = shutil.copytree(t5[0], tmp_path / "source")
    (source / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | change))
    assert message in s2s("import", source, "--output", tmp_path / "out", status=2).stderr
    assert list(tmp_path.iterdir()) == [source]
