"""Sampling, on a made-up model whose distribution is known and on real networks."""

import threading
import time
from collections import Counter

import numpy as np
import pytest

from helpers import random_sentences, small_network
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.kernels.workers import Workers
from seq2seq.models.ensemble import Ensemble
from seq2seq.search.beam import Beam, beam_search
from seq2seq.search.logits_mask import LogitsMask
from seq2seq.search.sampling import Sampler, SamplingOptions, sample_search
from table_model import EOS, MASK, SIZE, SPACE, UNKNOWN, Table, log_probs, total

PLAIN = SamplingOptions()


def sample(sentences, max_lengths, options=PLAIN, seed=0, lean=None, **more):
    seeds = [(seed, sentence) for sentence in sentences]
    return sample_search(Table(sentences, lean), MASK, max_lengths, options, seeds, **more)


def chance_of(tokens, max_length, options):
    """Work out the probability of drawing this output for sentence 0 from the definitions."""
    chance = 1.0
    for length, token in enumerate([*tokens, EOS][:max_length]):
        allowed = [SPACE, EOS, 3, 4]
        if set(tokens[:length]) <= {SPACE}:
            allowed = [3, 4] if length == max_length - 1 else [SPACE, 3, 4]
        weights = np.exp(log_probs(0, tokens[:length]) / options.temperature)
        kept = sorted(allowed, key=lambda one: -weights[one])[: options.top_k]
        mass = weights[kept].sum()
        while weights[kept[:-1]].sum() >= options.top_p * mass:
            kept.pop()
        chance *= weights[token] / weights[kept].sum() if token in kept else 0
    return chance


@pytest.mark.parametrize(
    "options", [PLAIN, SamplingOptions(temperature=3), SamplingOptions(2, top_k=2), SamplingOptions(2, top_p=0.8)]
)
def test_outputs_come_as_often_as_their_probability_says(options):
    (drawn,) = sample([0], [2], options, samples=1000)
    chances = []
    for tokens, count in Counter(tuple(one.tokens) for one in drawn).items():
        chances.append(chance_of(list(tokens), 2, options))
        assert chances[-1] > 0
        assert count / 1000 == pytest.approx(chances[-1], abs=0.05)
    assert len(chances) > 1
    assert sum(chances) > 0.98


def test_scores_are_the_models_own():
    found = sample(range(4), [6] * 4, SamplingOptions(temperature=5, top_k=3), samples=5, length_penalty=0.5)
    for sentence, drawn in enumerate(found):
        assert len(drawn) == 5
        for one in drawn:
            assert one.log_prob == pytest.approx(total(sentence, one.tokens), rel=1e-5)
            assert one.score == pytest.approx(one.log_prob / (len(one.tokens) + 1) ** 0.5)


def test_a_sample_depends_on_its_seed_and_not_on_the_batch_or_the_number_drawn():
    limits = [3, 9, 1, 20, 6]
    together = sample(range(5), limits, samples=4)
    assert together == [sample([i], [limit], samples=4)[0] for i, limit in enumerate(limits)]
    assert [drawn[:2] for drawn in together] == sample(range(5), limits, samples=2)
    assert together != sample(range(5), limits, seed=1, samples=4)


@pytest.mark.parametrize("options", [SamplingOptions(0), SamplingOptions(top_k=1), SamplingOptions(top_p=1e-9)])
def test_at_its_limits_sampling_is_greedy_search(options):
    greedy = beam_search(Table(range(20)), MASK, [9] * 20, Beam(1))
    assert [one.tokens for (one,) in sample(range(20), [9] * 20, options)] == [one.tokens for (one,) in greedy]


@pytest.mark.parametrize("lean", [UNKNOWN, SPACE, EOS, 3])
def test_no_output_is_blank_unknown_or_too_long(lean):
    limits = [1, 2, 5, 9]
    for drawn, limit in zip(sample(range(4), limits, lean=lean, samples=5), limits, strict=True):
        for one in drawn:
            assert {3, 4} & set(one.tokens)
            assert UNKNOWN not in one.tokens
            assert len(one.tokens) <= limit
            assert one.capped == (len(one.tokens) == limit)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_no_ngram_is_repeated(n):
    found = [one.tokens for drawn in sample(range(9), [9] * 9, lean=3, samples=3, no_repeat_ngram=n) for one in drawn]
    assert max(map(len, found)) > n
    for tokens in found:
        ngrams = [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]
        assert len(ngrams) == len(set(ngrams))


def test_nan_is_an_error():
    table = Table([0])
    table.step = lambda tokens: np.full((1, SIZE), np.nan, np.float32)
    with pytest.raises(FloatingPointError):
        sample_search(table, MASK, [5], PLAIN, [(0,)])


def test_a_language_model_draws_one_random_number_for_each_token():
    """This is what keeps the text for a seed the same from one release to the next."""
    chances = np.array([0.1, 0.4, 0.2, 0.3])
    sampler = Sampler(SamplingOptions(seed=7), [])
    expected = np.searchsorted(chances.cumsum(), np.random.default_rng(7).random(50)).tolist()
    assert [sampler.draw(np.log([chances])) for _ in range(50)] == expected


@pytest.mark.usefixtures("_every_device")
@pytest.mark.parametrize("decoders", [["transformer"], ["lstm"], ["transformer", "lstm"]])
def test_a_network_scores_its_samples_as_it_does_in_one_pass(decoders):
    model = Ensemble([small_network(seed, decoder=decoder) for seed, decoder in enumerate(decoders)])
    sources, mask = random_sentences(3, seed=0), LogitsMask(37, EOS, [0, 1], range(3, 37))
    found = sample_search(
        model.start(PackedSequences.of(sources)), mask, [2, 8, 5], PLAIN, [(0,), (1,), (2,)], samples=3
    )
    samples = [one for drawn in found for one in drawn]
    batch = Batch(
        PackedSequences.of([source for source in sources for _ in range(3)]),
        PackedSequences.of([[*one.tokens, EOS] for one in samples]),
    )
    assert [one.log_prob for one in samples] == pytest.approx(model.log_probs(batch), rel=1e-4)


@pytest.mark.parametrize(
    "search",
    [
        lambda table: sample_search(table, MASK, [3000], PLAIN, [(0,)]),
        lambda table: beam_search(table, MASK, [3000], Beam(2)),
    ],
    ids=["sampling", "beam"],
)
def test_ctrl_c_in_one_thread_ends_the_search_of_another(search):
    under_way, steps = threading.Event(), []

    class Endless(Table):
        def step(self, tokens):
            steps.append(tokens)
            under_way.set()
            time.sleep(0.01)
            return super().step(tokens)

    def task(n):
        if n:
            under_way.wait(30)
            raise KeyboardInterrupt
        search(Endless([0], lean=3))

    with pytest.raises(KeyboardInterrupt):
        Workers(2).map(task, range(2))
    assert 0 < len(steps) < 3000
