"""The search on a made-up model, whose best outputs can be found by trying them all."""

import itertools

import numpy as np
import pytest

from seq2seq.search.beam import Beam, beam_search
from seq2seq.search.constraints import Constraints, Phrase, Tracker
from table_model import EOS, MASK, SIZE, SPACE, UNKNOWN, Table, log_probs, total


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_beam_as_wide_as_the_space_finds_the_true_order(penalty):
    for sentence, found in enumerate(beam_search(Table(range(3)), MASK, [3, 3, 3], Beam(60, penalty))):
        outputs = [list(o) for n in (1, 2, 3) for o in itertools.product([SPACE, 3, 4], repeat=n) if set(o) != {SPACE}]
        scored = sorted(((total(sentence, o) / (len(o) + 1) ** penalty, o) for o in outputs), reverse=True)
        assert [hypothesis.tokens for hypothesis in found] == [tokens for _, tokens in scored]
        assert [hypothesis.score for hypothesis in found] == pytest.approx([score for score, _ in scored], rel=1e-5)


def test_a_beam_of_one_is_greedy():
    for sentence, (found,) in enumerate(beam_search(Table(range(20)), MASK, [50] * 20, Beam(1, 1.0))):
        tokens = []
        while tokens[-1:] != [EOS]:
            allowed = [SPACE, 3, 4] if set(tokens) <= {SPACE} else [SPACE, EOS, 3, 4]
            tokens.append(max(allowed, key=log_probs(sentence, tokens).__getitem__))
        assert found.tokens == tokens[:-1]


def test_a_sentence_is_searched_alike_in_any_batch():
    caps = [3, 9, 1, 20, 6]
    alone = [beam_search(Table([i]), MASK, [cap], Beam(3, 1.0))[0] for i, cap in enumerate(caps)]
    assert beam_search(Table(range(5)), MASK, caps, Beam(3, 1.0)) == alone


@pytest.mark.parametrize("lean", [UNKNOWN, SPACE, EOS])
@pytest.mark.parametrize("beam", [1, 8])
def test_no_output_is_blank_or_unknown_however_much_the_model_wants_it(lean, beam):
    for found in beam_search(Table(range(4), lean), MASK, [1, 2, 5, 9], Beam(beam, 0.0)):
        for hypothesis in found:
            assert {3, 4} & set(hypothesis.tokens)
            assert UNKNOWN not in hypothesis.tokens


def test_a_loop_is_capped_and_marked():
    ((found, *_),) = beam_search(Table([0], lean=3), MASK, [7], Beam(2, 1.0))
    assert (found.tokens, found.capped) == ([3] * 7, True)


def test_nan_is_an_error_and_not_an_empty_output():
    table = Table([0])
    table.step = lambda tokens: np.full((len(table.rows), SIZE), np.nan, np.float32)
    with pytest.raises(FloatingPointError):
        beam_search(table, MASK, [5], Beam(2, 1.0))


def test_with_constraints_a_wide_beam_finds_the_best_that_meet_them():
    def meets(tokens):
        text = "".join(map(str, tokens))
        return text.count("4") == 1 and "33" in text.partition("4")[0]

    constraints = Constraints([Phrase([(3, 3)]), Phrase([(4,)], after=0)], reserved=[4])
    tracker = Tracker([constraints] * 3, MASK.end, np.zeros(len(MASK.visible), bool))
    free = beam_search(Table(range(3)), MASK, [5] * 3, Beam(1000))
    for found, all in zip(beam_search(Table(range(3)), MASK, [5] * 3, Beam(1000), tracker), free, strict=True):
        assert [one.tokens for one in found] == [one.tokens for one in all if meets(one.tokens)] != []


@pytest.mark.parametrize("n", [1, 2, 3])
def test_no_run_of_tokens_is_repeated(n):
    found = [
        one.tokens for many in beam_search(Table(range(9), lean=3), MASK, [9] * 9, Beam(3, 1.0, n)) for one in many
    ]
    assert max(map(len, found)) > n
    for tokens in found:
        runs = [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]
        assert len(runs) == len(set(runs))
