"""Seq2SeqSharp's configs run as they are, and none of its known defects is ours."""

import json
import math
import shutil

import numpy as np
import pytest

import seq2seq
from helpers import disturbed, events, last_weights, random_batch, s2s, shared_data, toy_pairs, write_lines
from seq2seq import autodiff
from seq2seq.autodiff.checks import Offsets
from seq2seq.config.loading import check, read_config
from seq2seq.config.settings import Settings
from seq2seq.nn.layers import Dropout
from seq2seq.nn.network import Regularization
from seq2seq.training.limits import Limits
from seq2seq.training.progress import Progress

OLD = {
    "TaskName": "Train",
    "WordVectorSize": 12,
    "HiddenSize": 16,
    "LearningRate": 0.01,
    "EncoderLayerDepth": 2,
    "DecoderLayerDepth": 2,
    "EncoderType": "BiLSTM",
    "ModelFilePath": "models\\old.model",
    "SrcVocab": None,
    "TgtVocab": "",
    "SrcLang": "ENU",
    "TgtLang": "DEU",
    "TrainCorpusPath": ".\\corpus",
    "ValidCorpusPath": "valid",
    "InputTestFile": "valid/toy.enu.snt",
    "OutputTestFile": "out.txt",
    "BatchSize": 20,
    "MaxEpochNum": 2,
    "WarmUpSteps": 4,
    "ShuffleBlockSize": -1,
    "ProcessorType": "GPU",
    "DeviceIds": "0",
    "BeamSearch": 1,
    "ArchType": 0,
}
NEW = {
    "task": "Train",
    "hiddensize": 16,
    "IntermediateSize": 24,
    "SrcEmbeddingDim": 16,
    "TgtEmbeddingDim": 16,
    "EncoderType": "Transformer",
    "MultiHeadNum": 2,
    "SharedEmbeddings": True,
    "ModelFilePath": "new.model",
    "SrcLang": "ENU",
    "TgtLang": "DEU",
    "TrainCorpusPath": "corpus",
    "ValidCorpusPaths": "valid;valid;",
    "MaxTokenSizePerBatch": 100,
    "UpdateFreq": 2,
    "BatchSize": 1,
    "StartLearningRate": 0.002,
    "LearningRateType": "CosineDecay",
    "LearningRateDecaySteps": 6,
    "WarmUpSteps": 2,
    "LabelSmooth": 0.1,
    "MaxSrcSentLength": 110,
    "MaxTgtSentLength": 110,
    "CompilerOptions": "--use_fast_math",
    "AMP": False,
}
RECURRENT = {"encoder": "bilstm", "decoder": "lstm", "coverage": True, "layer_norm": True}


@pytest.fixture(autouse=True)
def _corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, count in (("corpus", 100), ("valid", 10)):
        (tmp_path / folder).mkdir()
        for language, lines in zip(("enu", "deu"), zip(*toy_pairs(count, count), strict=True), strict=True):
            write_lines(tmp_path / folder / f"toy.{language}.snt", [line.capitalize() for line in lines])
    write_lines(tmp_path / "corpus/vocab.txt", ["<END>\t0", "<START>\t0", "<UNK>\t0", "[SEP]\t0", "eins\t9", "zwei\t5"])


def saved(config, **changes):
    with open("config.json", "w", encoding="utf-8-sig") as file:  # noqa: PTH123
        json.dump(config | changes, file)
    return "config.json"


def settings(config, **changes):
    return check(Settings, read_config(saved(config, **changes)))


def test_a_config_with_comments_and_a_trailing_comma(tmp_path):
    lines = [f'  "{key}": {json.dumps(value)}, // was "{key}": 0,' for key, value in NEW.items()]
    text = "\r\n".join(["/* From a colleague:", "   http://example.com */", "{", *lines, '  //"BatchSize": 9', "}"])
    (tmp_path / "commented.json").write_bytes(text.encode("utf-8-sig"))
    assert check(Settings, read_config("commented.json")) == settings(NEW)


def test_an_old_config(tmp_path):
    log = s2s("train", "--config", saved(OLD, TgtVocab="corpus/vocab.txt")).stderr
    assert (log.count("ArchType"), log.count("asks for a GPU")) == (1, 1)
    assert "BiLSTM to LSTM of 2+2 layers, dim 16; source word of 9 and target word of 5" in log
    assert "Data: 100 pairs" in log
    assert [event["step"] for event in events(tmp_path / "models/old.model", "valid")] == [5, 10]

    s2s("test", "--config", "config.json")
    assert len((tmp_path / "out.txt").read_text().splitlines()) == 10
    assert s2s("test", "--config", "config.json", "--input=-", "--output=-", input="One\n").stdout.count("\n") == 1
    scores = json.loads(s2s("valid", "--config", "config.json", "--json").stdout)
    assert scores["loss"] in [pytest.approx(event["loss"]) for event in events(tmp_path / "models/old.model", "valid")]


def test_a_new_config(tmp_path):
    log = s2s("train", "--config", saved(NEW)).stderr
    assert "no effect here: CompilerOptions." in log
    assert "Transformer of 1+1 layers, dim 16, ffn 24, 2 heads; joint word" in log
    assert "batches of 200 tokens" in log
    assert [(event["step"], event["sentences"]) for event in events(tmp_path / "new.model", "valid")][-1] == (6, 20)
    testing = saved({"Task": "Test", "ModelFilePath": "new.model", "BeamSearchSize": 2})
    assert s2s("test", "--config", testing, input="One two\n").stdout.strip()


@pytest.mark.parametrize("config", [OLD, NEW], ids=["old", "new"])
def test_its_own_sample_corpus(tmp_path, config):
    corpus = {
        "TrainCorpusPath": str(shared_data("snt")),
        "TgtLang": "CHS",
        "ValidCorpusPath": None,
        "ValidCorpusPaths": "",
    }
    s2s("train", "--config", saved(config | corpus, MaxEpochNum=1, BatchSize=100))
    assert s2s("test", "--config", "config.json", "--input=-", "--output=-", input="the world\n").stdout.strip()


def test_the_meaning_of_keys():
    old, new = settings(OLD, DeviceIds="0,1", ShuffleBlockSize=500), settings(NEW)
    assert (old.data.lowercase, old.data.max_length, old.data.shuffle_block, old.train.batch_sentences) == (
        True,
        31,
        500,
        40,
    )
    assert (old.model.decoder, old.train.clip_value, old.train.betas) == ("lstm", 3, (0.9, 0.999))
    assert (new.data.lowercase, new.data.max_length, new.model.decoder) == (False, 109, "transformer")
    assert settings(OLD, StartLearningRate=0.5).train.learning_rate == 0.5
    assert settings(OLD, ValidCorpusPath="").data.valid == []


def test_the_rate_starts_from_the_update_count(tmp_path):
    s2s("train", "--config", saved(OLD, WeightsUpdateCount=2, MaxEpochNum=1), "--set=train.log_every=1")
    rates = [event["lr"] for event in events(tmp_path / "models/old.model", "train")]
    assert rates == pytest.approx([0.01 * min(t / 4, math.sqrt(4 / t)) for t in range(3, 8)])


def test_validation_is_hourly_too():
    progress = Progress(step=5, position=5, seconds=3599)
    limits = Limits(settings(OLD).train, progress, 1000, 0)
    assert not limits.checkpoint_due()
    progress.seconds = 3601
    assert limits.checkpoint_due()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ModelFilePath": "corpus/vocab.txt"}, ".NET model files"),
        ({"HiddenSize": "large"}, "HiddenSize should be a valid integer"),
        ({"DropoutRatio": 2}, "DropoutRatio should be less than 1"),
        ({"DecoderType": "GPTDecoder"}, "DecoderType should be AttentionLSTM or Transformer"),
        ({"hiddensize": 8}, "are the same key"),
        ({"TgtLang": "FRA"}, "toy.fra.snt does not exist"),
    ],
)
def test_mistakes_are_named(changes, message):
    assert message in s2s("train", "--config", saved(OLD, **changes), status=2).stderr


def test_a_dotnet_model_is_refused(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/seq2seq.model").write_bytes(b"\0\1\0\0\0\xff\xff\xff\xff")
    assert ".NET" in s2s("test", "--model", "models/seq2seq.model", status=2).stderr


# Its defects.


def test_no_gradient_comes_from_padding():
    network, batch = disturbed(**RECURRENT), random_batch(5)

    def gradients(part):
        with autodiff.Tape() as tape:
            loss = network.loss(part, Regularization())
        return np.concatenate([one.ravel() for one in tape.gradients(loss, list(network.parameters().values()))])

    together = gradients(batch)  # of sentences of unequal length, against each alone
    np.testing.assert_allclose(together, sum(map(gradients, batch.split(5))), atol=1e-5 * abs(together).max())


def test_a_deep_bilstm_returns_both_directions_of_its_last_layer():
    encoder = disturbed(**RECURRENT | {"encoder_layers": 3}).encoder
    with autodiff.Tape() as tape:
        total = (encoder(autodiff.Tensor(np.eye(5, 24), np.float32), Offsets([0, 5]), Dropout()) * np.arange(24)).sum()
    last = encoder.layers[-1]
    assert all(one.any() for one in tape.gradients(total, [last.forwards.weight, last.backwards.weight]))


def test_dropout_is_rescaled_and_is_off_in_validation(tmp_path):
    assert float(autodiff.dropout(autodiff.Tensor(np.ones((300, 300))), 0.5, seed=1).mean()) == pytest.approx(
        1, abs=0.02
    )
    runs = [
        seq2seq.train(saved(OLD, ModelFilePath=f"{rate}.model", DropoutRatio=rate, LearningRate=0)) for rate in (0, 0.9)
    ]
    assert events(runs[0], "valid") == events(runs[1], "valid")


def test_the_best_score_survives_a_resume(tmp_path):
    best = (seq2seq.train(saved(OLD, MaxEpochNum=8)).path / "model/model.safetensors").read_bytes()
    s2s("train", "--config", saved(OLD, MaxEpochNum=9, LearningRate=50))
    *before, ruined = events(tmp_path / "models/old.model", "valid")
    assert ruined["loss"] > max(event["loss"] for event in before)
    assert (tmp_path / "models/old.model/model/model.safetensors").read_bytes() == best


def test_a_short_run_with_a_bleu_of_zero_leaves_a_model(tmp_path):
    write_lines(tmp_path / "valid/toy.deu.snt", ["nothing that it could say"] * 10)
    run = seq2seq.train(saved(OLD, MaxEpochNum=1))
    assert [event["bleu"] for event in events(run, "valid")] == [0]
    assert seq2seq.load(run).translate(["one"]) != [""]


def test_the_optimizers_moments_are_saved(tmp_path):
    whole = last_weights(seq2seq.train(saved(OLD)))
    shutil.rmtree(tmp_path / "models")
    seq2seq.train(saved(OLD, MaxEpochNum=1))
    assert last_weights(seq2seq.train(saved(OLD))) == whole


def test_line_counts_are_compared(tmp_path):
    write_lines(tmp_path / "corpus/toy.deu.snt", ["eins"] * 99)
    message = s2s("train", "--config", saved(OLD), status=2).stderr
    assert "100" in message
    assert "99" in message


def test_the_beam_size_is_used(tmp_path):
    seq2seq.train(saved(OLD))

    def scores(*options, **changes):
        s2s("test", "--config", saved(OLD, **changes), "--format=jsonl", *options)
        return [json.loads(line)["score"] for line in (tmp_path / "out.txt").read_text().splitlines()]

    assert scores(BeamSearch=8) == scores("--beam=8") != scores()
