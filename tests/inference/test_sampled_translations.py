"""`s2s test --sample`. The untrained model's distribution is nearly flat, so that no two samples are alike."""

import pytest

import seq2seq
from helpers import s2s, toy_pairs, write_lines

SOURCES = [source for source, _ in toy_pairs(20, seed=6)]
SEEDED = {"sample": True, "seed": 3, "max_length": 8}


def test_a_seed_gives_the_same_samples_whatever_the_threads_batches_and_windows(untrained):
    model = seq2seq.load(untrained, threads=2)
    expected = model.translate(SOURCES, **SEEDED)
    assert seq2seq.load(untrained, threads=1).translate(SOURCES, batch_tokens=1, **SEEDED) == expected
    windows = model.search_stream([SOURCES[:1], SOURCES[1:7], SOURCES[7:]], **SEEDED)
    assert [result.text for results in windows for result in results] == expected
    printed = s2s("test", "--model", untrained, "--sample", "--seed=3", "--max-length=8", input="\n".join(SOURCES))
    assert printed.stdout.splitlines() == expected


def test_other_seeds_and_no_seed_give_other_samples(untrained):
    model = seq2seq.load(untrained)
    draws = [model.translate(SOURCES, **SEEDED | {"seed": seed}) for seed in (3, 4, None, None)]
    assert len(set(map(tuple, draws))) == 4


def test_equal_lines_equal_sentences_and_the_n_samples_of_a_line_all_differ(untrained):
    model = seq2seq.load(untrained)
    results = model.search(["one two"] * 3, nbest=4, **SEEDED)
    assert len({candidate.text for result in results for candidate in result.nbest}) == 12
    # The first of several samples is a fair draw, and not the best of them.
    assert [result.text for result in results] == model.translate(["one two"] * 3, **SEEDED)
    first, twice = (model.translate([line], split_sentences=True, **SEEDED)[0] for line in ("one!", "one! one!"))
    assert twice.startswith(first)
    assert twice.count(first) == 1


def test_the_narrowest_sampling_is_greedy_search(untrained):
    model = seq2seq.load(untrained)
    greedy = model.translate(SOURCES, beam=1, max_length=8)
    for narrow in ({"top_k": 1}, {"top_p": 1e-6}, {"temperature": 0}):
        assert model.translate(SOURCES, **SEEDED, **narrow) == greedy


def test_blank_lines_and_the_memory_hold_for_every_sample(untrained):
    blank, recalled = seq2seq.load(untrained).search(["", "one"], nbest=2, memory={"one": "1"}, **SEEDED)
    assert [candidate.text for candidate in blank.nbest + recalled.nbest] == ["", "", "1", "1"]


@pytest.mark.parametrize("beam", [5, 9])
def test_a_beam_is_refused_even_if_it_is_the_default(untrained, beam):
    with pytest.raises(seq2seq.InputError, match="--beam has no effect with --sample"):
        seq2seq.load(untrained).translate(["one"], beam, sample=True)
    refusal = s2s("test", "--model", untrained, "--sample", "--beam", beam, input="one", status=2)
    assert "--beam has no effect with --sample" in refusal.stderr


def test_the_beam_of_a_seq2seqsharp_config_serves_a_search_and_does_not_hinder_sampling(untrained, tmp_path):
    config = write_lines(tmp_path / "theirs.json", ['{"ModelFilePath": "unused", "BeamSearchSize": 1}'])

    def output(*options):
        return s2s("test", "--model", untrained, "--format=jsonl", *options, input="\n".join(SOURCES)).stdout

    assert output("--config", config) == output("--beam=1") != output()
    assert output("--config", config, "--sample", "--seed=1") == output("--sample", "--seed=1")
