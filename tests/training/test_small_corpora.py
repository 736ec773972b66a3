"""What a run does for a small corpus of sentences: a quick start, a tuned search, an early end and advice."""

import json
import math

import numpy as np
import pytest
import yaml

import seq2seq
from helpers import NUMBERS, changed, config_file, events, s2s, small_network, toy_config, toy_pairs, write_tsv
from seq2seq import autodiff
from seq2seq.config.loading import unflatten
from seq2seq.config.settings import TrainSettings
from seq2seq.config.sizing import CorpusStatistics
from seq2seq.data.batch import Batch, Candidates, PackedSequences
from seq2seq.data.candidates import CandidateSampler
from seq2seq.data.store import TokenStore, write_store
from seq2seq.data.word_alignment import TokenTranslations
from seq2seq.errors import InputError
from seq2seq.nn.network import Regularization
from seq2seq.storage.model_folder import read_model
from seq2seq.training import assembly
from seq2seq.training.advice import what_would_help
from seq2seq.training.clock import Clock
from seq2seq.training.limits import Limits
from seq2seq.training.progress import Best, Progress
from seq2seq.training.trainer import Trainer

TRANSLATIONS = TokenTranslations(np.array([7, 7, 8]), np.array([1, 3, 2]), np.ones(3, np.float32))
BATCH = Batch(PackedSequences.of([[7, 9]]), PackedSequences.of([[0, 4]]))


def test_a_candidates_chance_is_how_often_it_is_drawn():
    sampler, drawn, chances = CandidateSampler(np.arange(1, 41) ** 2, TRANSLATIONS, 8), np.zeros(40), np.zeros(40)
    for step in range(2000):
        candidates = sampler.draw(BATCH, str(step))
        assert candidates.ids[candidates.index_of(BATCH.target.ids)].tolist() == [0, 4]
        drawn[candidates.ids] += 1 / 2000
        chances[candidates.ids] = candidates.chances
    np.testing.assert_allclose(drawn, chances, atol=0.045)
    assert np.flatnonzero(chances == 1).tolist() == [0, 1, 3, 4]  # the targets, and the translations of token 7


def test_only_tokens_that_no_target_has_are_penalised():
    counts = np.array([5, 0, 1, 0, 9])
    plain, penalised = (CandidateSampler(counts, TRANSLATIONS, 100, on).draw(BATCH, "key") for on in (False, True))
    assert plain.ids.tolist() == penalised.ids.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(plain.chances / penalised.chances, [1, 50, 1, 50, 1], rtol=1e-6)


@pytest.mark.parametrize("output_bias", [False, True])
def test_a_sampled_softmax_over_all_tokens_is_the_whole_one(output_bias):
    network, sentences = small_network(output_bias=output_bias), PackedSequences.of([[3, 5, 2], [7, 2]])
    variables, results = list(network.parameters().values()), []
    for candidates in (None, Candidates(np.arange(37, dtype=np.int32), np.ones(37, np.float32))):
        with autodiff.Tape() as tape:
            loss = network.loss(Batch(sentences, sentences, None, candidates), Regularization(label_smoothing=0.1))
        results.append(np.concatenate([loss.numpy().ravel(), *map(np.ravel, tape.gradients(loss, variables))]))
    np.testing.assert_allclose(*results, atol=1e-5)


def test_a_token_starts_nearest_to_its_translation(tmp_path):
    config = toy_config(tmp_path, train__lexical_start=True, train__max_steps=1, train__learning_rate=0)
    loaded = read_model(seq2seq.train(config).path / "model")
    rows, tokens = loaded.network.embedding.weight.numpy(), loaded.tokenizers.target.tokens()
    for word, translation in NUMBERS.items():
        nearness = {other: rows[tokens.index(word)] @ rows[tokens.index(other)] for other in NUMBERS.values()}
        assert max(nearness, key=nearness.get) == translation
    apart = changed(config, output=tmp_path / "apart", data__tokenizer={"source": "word", "target": "word"})
    with pytest.raises(InputError, match="needs one embedding"):
        seq2seq.train(apart)


@pytest.fixture(scope="module")
def too_short(tmp_path_factory):
    """The validation targets say everything twice, so the model's outputs have half their length."""
    folder = tmp_path_factory.mktemp("too-short")
    valid = write_tsv(
        folder / "twice.tsv", [(source, f"{target} {target}") for source, target in toy_pairs(80, 1, (5, 7))]
    )
    config = toy_config(folder, data__valid=valid, train__max_steps=80)
    seq2seq.train(config)
    return config


def test_outputs_that_are_too_short_get_a_minimum_length_by_default(too_short):
    model, sources = seq2seq.load(too_short["output"]), [source for source, _ in toy_pairs(20, 2, (7, 7))]

    def words(**options):
        return sum(len(text.split()) for text in model.translate(sources, **options))

    untuned = words(length_penalty=1.0, no_repeat_ngram=0, min_length_ratio=0)
    assert words() > 1.3 * untuned
    assert words(raw=True) == untuned
    assert words(beam=1) == words(beam=1, raw=True)
    assert "--min-length-ratio" in s2s("inspect", too_short["output"]).stdout


def test_the_tuned_defaults_are_saved_with_the_model_and_repaired(too_short, tmp_path, caplog):
    path = seq2seq.train(too_short).path / "model/search.json"
    content = path.read_bytes()
    seq2seq.load(too_short["output"]).save(tmp_path / "copy")
    assert (tmp_path / "copy/search.json").read_bytes() == content
    path.write_text(json.dumps([{"length_penalty": 1e9}]))
    assert seq2seq.load(too_short["output"]).translate(["one two"])
    assert "search.json is damaged" in caplog.text
    seq2seq.train(too_short)
    assert path.read_bytes() == content


def test_a_minimum_length_holds_but_yields_to_the_maximum(too_short):
    model, source = seq2seq.load(too_short["output"]), ["one two three four five six"]
    options = {"no_repeat_ngram": 0, "min_length_ratio": 3}
    assert len(model.translate(source, **options)[0].split()) >= 12
    assert len(model.translate(source, max_length=4, **options)[0].split()) == 4
    assert len(model.translate(source, glossary={"one": "sechs", "two": "zwei zwei"}, **options)[0].split()) >= 12
    with pytest.raises(InputError, match="--min-length-ratio must be a number"):
        model.translate(source, min_length_ratio=math.nan)


def test_chrf_decides_between_models_whose_bleu_is_near_zero():
    def best(bleu, chrf):
        return Best(step=1, metric="bleu", score=bleu, loss=1, chrf=chrf)

    assert best(0.4, 20).beats(best(0.9, 15))
    assert best(30, 50).beats(best(29, 51))


def test_the_speed_is_measured_once_and_only_for_a_run_that_time_alone_limits(tmp_path, monkeypatch):
    def speed_of(name, **settings):
        run = seq2seq.train(toy_config(tmp_path / name, **settings))
        return yaml.safe_load((run.path / "config.yaml").read_bytes())["train"]["speed"]

    measured = speed_of("timed", train__max_steps=None, train__max_time="0.01s")
    assert measured > 0
    monkeypatch.setattr(assembly, "measure_speed", lambda context: pytest.fail("measured"))
    assert speed_of("timed", train__max_steps=None, train__max_time="0.02s") == measured
    assert speed_of("counted", train__max_steps=1, train__max_time="1h") is None


def test_a_run_that_has_stopped_gaining_lowers_its_rate_and_ends_early():
    progress = Progress(step=10, seconds=400, validations_on_plateau=2)
    limits = Limits(TrainSettings(max_time="1000s"), progress, epoch_size=100, valid_tokens=1000)
    assert not limits.begins_cooldown()
    progress.validations_on_plateau = 3
    assert not Limits(TrainSettings(max_time="1000s", patience=9), progress, 100, 1000).begins_cooldown()
    assert limits.begins_cooldown()
    progress.seconds = 450
    assert limits.fraction() == pytest.approx(0.7, abs=0.01)
    progress.seconds = 501
    assert limits.reached() == "max_time"
    assert Limits(TrainSettings(max_time="2000s"), progress, 100, 1000).reached() is None


@pytest.mark.parametrize(
    ("pairs", "passes", "word_list", "advice"),
    [
        (5000, 2, False, "More time"),
        (5000, 40, False, "A pretrained"),
        (5000, 40, True, "More data"),
        (10**6, 40, False, "More data"),
    ],
)
def test_the_advice_goes_by_the_corpus_and_how_often_it_was_seen(pairs, passes, word_list, advice):
    settings, corpus = (
        unflatten({"output": "x", "data.train": "x"}),
        CorpusStatistics(pairs, 10**5, 10**5, 99, word_list),
    )
    assert what_would_help(settings, corpus, Progress(tokens=passes * 10**5), ended_early=False).startswith(advice)


@pytest.mark.parametrize(
    ("dropout", "limit", "is_advised"), [(0.0, "max_time", True), (0.1, "max_time", False), (0.0, "max_steps", False)]
)
def test_a_short_run_is_told_to_add_dropout_if_it_is_given_more_time(dropout, limit, is_advised):
    settings = unflatten({"output": "x", "data.train": "x", "model.dropout": dropout})
    corpus, progress = CorpusStatistics(5000, 10**5, 10**5, 99, False), Progress(tokens=10**5, stopped_by=limit)
    advice = what_would_help(settings, corpus, progress, ended_early=False)
    assert advice.startswith("More time")
    assert ("model.dropout=0.1" in advice) == is_advised


@pytest.mark.parametrize(("count", "is_telling"), [(8, False), (60, True)])
def test_a_model_with_no_mistake_in_enough_pairs_gets_no_advice_on_data(tmp_path, count, is_telling):
    pairs = write_tsv(tmp_path / "same.tsv", [(f"word {number}", "ja") for number in range(count)])
    run = seq2seq.train(toy_config(tmp_path, data__train=pairs, data__valid=pairs, train__max_steps=60))
    assert run.scores["accuracy"] == 1
    assert ("gets every validation pair right" in (run.path / "train.log").read_text("utf-8")) == is_telling


@pytest.mark.parametrize(("second", "warnings"), [(None, 1), ("de", 0), ("cni", 0)])
def test_a_corpus_that_alone_names_no_target_language_gets_a_warning(tmp_path, second, warnings):
    first, other = (str(write_tsv(tmp_path / name, toy_pairs(30))) for name in ("a.tsv", "b.tsv"))
    corpora = [{"path": first, "target_lang": "de"}, {"path": other, "source_lang": "es", "target_lang": second}]
    config = config_file(toy_config(tmp_path, data__train=corpora, data__valid=None, train__max_steps=1))
    for command in ("check", "train"):
        said = s2s(command, "--config", config).stderr
        assert said.count("b.tsv has no target_lang, so its targets are taken to be in de too") == warnings


def test_a_model_of_one_language_warns_once_when_another_is_asked_for(tmp_path):
    run = seq2seq.train(toy_config(tmp_path, data__source_lang="en", data__target_lang="de", train__max_steps=1))
    for asked, warnings in (("de_AT", 0), ("German", 0), ("fr", 1)):
        done = s2s("test", "--model", run.path, "--target-lang", asked, input="one\ntwo\n")
        assert done.stderr.count(f"translates into de alone, and not into {asked}") == warnings


def test_a_resumed_run_that_has_no_time_for_a_step_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(Clock, "seconds", lambda self: 100.9)
    config = toy_config(tmp_path, train__max_steps=None, train__max_time="100s")
    seq2seq.train(config)
    run = seq2seq.train(changed(config, train__max_time="101s"))
    assert run.steps == 1
    assert "No further step fitted in" in (run.path / "train.log").read_text("utf-8")


def test_a_candidate_stands_for_all_that_were_not_drawn():
    network, sentences = small_network(), PackedSequences.of([[3, 5, 2]])
    ids, chances = np.array([2, 3, 5, 9], np.int32), np.array([1, 1, 0.5, 0.1], np.float32)
    weights = np.exp(network.logits(Batch(sentences, sentences)).numpy()[:, ids]) / chances
    expected = -np.log(weights[range(3), [1, 2, 0]] / weights.sum(1)).sum()
    loss = network.loss(Batch(sentences, sentences, None, Candidates(ids, chances)), Regularization())
    assert float(loss) == pytest.approx(expected, rel=1e-4)


def test_tokens_are_counted_as_an_epoch_draws_them(tmp_path):
    large, small = PackedSequences.of([[1] * 1000] * 5000), PackedSequences.of([[2, 3, 3]])
    write_store(tmp_path, [Batch(large, large), Batch(small, small)])
    assert TokenStore(tmp_path, [5000, 1]).target_counts(5, [1, 4]).tolist() == [0, 5e6, 4, 8, 0]


@pytest.mark.parametrize("sampled", [0, 5])
def test_the_penalty_goes_with_the_lexical_start_whatever_the_softmax(tmp_path, monkeypatch, sampled):
    drawn, draw = [], CandidateSampler.draw
    monkeypatch.setattr(CandidateSampler, "draw", lambda *arguments: drawn.append(draw(*arguments)) or drawn[-1])
    config = toy_config(tmp_path, train__lexical_start=True, train__sampled_softmax=sampled, train__max_steps=5)
    size = read_model(seq2seq.train(config).path / "model").tokenizers.target.size
    assert min(one.chances.min() for one in drawn) <= 1 / 50 + 1e-6
    assert all(len(one.ids) == size for one in drawn) == (not sampled)


def test_a_lexical_start_gives_way_to_a_parent_and_to_vectors(tmp_path):
    config = toy_config(tmp_path, data__tokenizer="bpe", train__max_steps=1)
    saved = yaml.safe_load((seq2seq.train(config).path / "config.yaml").read_bytes())
    assert saved["train"]["lexical_start"]
    assert seq2seq.train(changed(saved, output=tmp_path / "child", train__init_from=config["output"])).steps == 1
    (tmp_path / "en.vec").write_text("one 1 0 0 1\ntwo 0 1 1 0\n")
    with_vectors = changed(config, output=tmp_path / "vectors", model__vectors={"source": str(tmp_path / "en.vec")})
    assert seq2seq.train(with_vectors).steps == 1


@pytest.mark.parametrize(("schedule", "best_step"), [("linear", 3), ("constant", 1)])
def test_a_few_held_out_pairs_choose_no_checkpoint(tmp_path, schedule, best_step):
    unchanging = {"train__learning_rate": 0, "train__max_steps": 3, "train__checkpoint_every": 1}
    run = seq2seq.train(toy_config(tmp_path, data__valid=None, train__schedule=schedule, **unchanging))
    assert f"The best model, of step {best_step}," in (run.path / "train.log").read_text("utf-8")


def test_a_run_on_a_plateau_ends_early_and_trains_on_with_more_time(tmp_path, monkeypatch):
    # Each step takes a second, on a clock that nothing else moves.
    monkeypatch.setattr(Trainer, "_seconds", lambda trainer: float(trainer.progress.step))
    monkeypatch.setattr(Limits, "_checkpoint_seconds", lambda limits: 0.0)
    valid = write_tsv(tmp_path / "many.tsv", toy_pairs(130, seed=1))
    limits = {"train__max_steps": None, "train__checkpoint_every": None, "train__max_time": "100s"}
    config = toy_config(tmp_path, data__valid=valid, train__learning_rate=0, train__speed=1, **limits)
    run = seq2seq.train(config)
    assert 45 <= run.steps <= 55
    assert "Finished early" in (run.path / "train.log").read_text("utf-8")
    assert seq2seq.train(config).steps == run.steps
    assert seq2seq.train(changed(config, train__max_time="120s")).steps > run.steps
    assert seq2seq.train(changed(config, output=tmp_path / "flat", train__schedule="constant")).steps > 90


def test_stand_ins_can_be_left_untaught(tmp_path):
    pairs = write_tsv(tmp_path / "ui.tsv", [(f"{source} %s", f"{target} %s") for source, target in toy_pairs(50)])
    tokens = []
    for augment in ("auto", {"stand_ins": False}):
        config = toy_config(
            tmp_path / str(len(tokens)), data__train=pairs, data__augment=augment, train__max_steps=None
        )
        tokens.append(events(seq2seq.train(changed(config, train__max_epochs=1)).path, "train")[-1]["tokens"])
    assert tokens[0] == 2 * tokens[1]


def test_seeds_that_were_sized_for_other_speeds_get_a_warning(tmp_path):
    settings = {"train__max_time": "1s", "train__max_steps": 1}
    runs = [
        seq2seq.train(toy_config(tmp_path, output=tmp_path / str(seed), seed=seed, train__speed=speed, **settings)).path
        for seed, speed in ((1, 0.01), (2, 1000))
    ]
    for run, dropout in zip(runs, (0.0, 0.2), strict=True):
        saved = yaml.safe_load((run / "config.yaml").read_bytes())
        (run / "config.yaml").write_text(yaml.safe_dump(changed(saved, model__dropout=dropout)))
    assert "they differ in model.dropout" in s2s("compare", *runs, "--data", tmp_path / "valid.tsv").stderr


@pytest.mark.parametrize("optimizer", ["muon", "adam", "sgd"])
def test_the_embedding_decay_shrinks_the_embeddings_alone(tmp_path, optimizer):
    def weights(name, **more):
        settings = {"train__optimizer": optimizer, "train__learning_rate": 0.01, "train__weight_decay": 0.1, **more}
        config = toy_config(
            tmp_path, train__max_steps=1, train__warmup_steps=1, model__positions="relative", **settings
        )
        network = read_model(seq2seq.train(changed(config, output=tmp_path / name)).path / "model").network
        return {name: one.numpy() for name, one in network.parameters().items()}

    start, usual = weights("start", train__learning_rate=0), weights("usual")
    usual["embedding.weight"] = usual["embedding.weight"] - 0.01 * 5 * start["embedding.weight"]
    for name, values in weights("decayed", train__embedding_decay=5.1).items():
        np.testing.assert_allclose(values, usual[name], atol=1e-6, err_msg=name)
