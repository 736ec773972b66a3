"""Recorded programs and the native beam search against the layers and the search in Python, which define them."""

import functools
import itertools

import numpy as np
import pytest

from helpers import disturbed
from properties import for_random_cases
from seq2seq import kernels
from seq2seq.autodiff.tensor import array_to_update, smooth
from seq2seq.data.batch import PackedSequences
from seq2seq.inference.shortlisting import shortlisted_layer
from seq2seq.kernels.recording import Recorder
from seq2seq.kernels.replay import ReplayedDecoding
from seq2seq.models.ensemble import Ensemble
from seq2seq.nn.heads import SoftmaxHead
from seq2seq.search.beam import Beam, beam_search
from seq2seq.search.logits_mask import LogitsMask
from seq2seq.search.shortlist import ShortlistedBatch
from seq2seq.storage.shortlist import Shortlist

T5 = {"positions": "relative", "scale_attention": False, "scale_embeddings": False, "head_dim": 10, "max_distance": 20}
LSTM = {"encoder": "bilstm", "decoder": "lstm"}
KINDS = {
    "transformer": [{"positions": "rotary"}],
    "marian": [{"norm": "layer", "bias": True, "pre_norm": False, "activation": "silu", "output_bias": True}],
    "two vocabularies": [{"source_vocab_size": 31, "embedding_dim": 10, "tied_output": False, "activation": "gelu"}],
    "t5": [T5 | {"scale_output": True}],
    "gated t5": [T5 | {"gated": True, "activation": "gelu_tanh", "tied_output": False}],
    "lstm": [LSTM | {"decoder_layers": 1}],
    "deep lstm": [LSTM | {"decoder_layers": 3, "coverage": True, "layer_norm": True}],
    "lstm encoder": [{"encoder": "bilstm"}],
    "lstm decoder": [{"decoder": "lstm", "coverage": True}],
    "ensemble": [{"positions": "rotary"}, LSTM | {"coverage": True, "dim": 20}, {"seed": 1}],
}
VOCAB, END = 37, 2
MASK = LogitsMask(VOCAB, END, suppressed_tokens=[0, 1, 3], visible=range(5, VOCAB), markers=[3])


@pytest.fixture(params=[name for name in kernels.available() if kernels.named(name).replays], autouse=True)
def _every_set_that_replays(request, monkeypatch):
    kernel_set = kernels.named(request.param)
    monkeypatch.setattr(kernels.sets, "active", lambda: kernel_set)


def members_of(kind, int8=False):
    members = [disturbed(**fields) for fields in KINDS[kind]]
    for member in members:
        array_to_update(member.output).reshape(VOCAB, -1)[END] *= 3  # Outputs then end at all kinds of lengths.
        if int8:
            smooth(member.output, np.linspace(1, 3, member.config.dim, dtype=np.float32))
            member.quantize()
    return members


def sentences(chance, count, longest=20):
    return PackedSequences.of([chance.choices(range(31), k=chance.randint(1, longest)) for _ in range(count)])


def random_layer(chance, network):
    lists = [chance.sample(range(VOCAB), chance.randint(0, 3)) for _ in range(VOCAB)]
    packed, rest = PackedSequences.of(lists), np.float32([chance.gauss(0, 0.3) for _ in range(network.config.dim + 1)])
    common = np.int32(chance.sample(range(VOCAB), chance.randint(1, 9)))
    return shortlisted_layer(network, Shortlist(common, packed.offsets, packed.ids, rest, chance.uniform(-1, 4)), MASK)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_replayed_search_finds_exactly_what_python_finds(kind, int8):
    members = members_of(kind, int8)
    model, lengths = Ensemble(members), set()

    def check(chance):
        count, width = chance.choice([1, 1, 2, 5, 13, 60]), chance.choice([1, 1, 2, 5, 12, 40])
        source = sentences(chance, min(count, 200 // width), chance.choice([1, 4, 20, 20, 150]))
        each = range(len(source))
        max_lengths = [chance.randint(1, 14) for _ in each]
        beam = Beam(width, chance.choice([0, 1, 2.5]), chance.choice([None, 1, 2, 3]), *chance.choices([None, 1], k=2))
        markers = chance.choice([(), [chance.random() < 0.5 for _ in each]])
        min_lengths = chance.choice([(), [chance.randint(0, 9) for _ in each]])
        layer = random_layer(chance, members[0]) if len(members) == 1 and chance.random() < 0.4 else None
        shortlist = layer and ShortlistedBatch(layer, source.ids, source.offsets)
        search = functools.partial(
            beam_search,
            logits_mask=MASK,
            max_lengths=max_lengths,
            beam=beam,
            with_markers=markers,
            min_lengths=min_lengths,
            shortlist=shortlist,
        )
        positions = max(15, *np.diff(source.offsets).tolist())
        replayed = model.start_replay(source, positions, with_head=not layer)
        assert isinstance(replayed, ReplayedDecoding)
        found = search(replayed)
        assert found == search(model.start(source, with_head=not layer))
        lengths.update(len(one.tokens) for hypotheses in found for one in hypotheses)

    for_random_cases(20, check)
    assert len(lengths) > 8


@pytest.mark.parametrize("kind", KINDS)
def test_replayed_steps_give_the_same_logits_however_python_selects(kind):
    model = Ensemble(members_of(kind))

    def check(chance):
        source = sentences(chance, chance.randint(1, 6))
        decodings, tokens = (model.start_replay(source, 50), model.start(source)), None
        for _ in range(45):  # The caches have to grow on the way.
            replayed, defined = (decoding.step(tokens) for decoding in decodings)
            np.testing.assert_array_equal(replayed, defined)
            rows = np.arange(len(defined), dtype=np.int32)
            for _ in range(chance.choice([0, 1, 1, 2])):
                rows = np.int32(sorted(chance.choices(range(len(rows)), k=chance.randint(1, 9))))
                for decoding in decodings:
                    decoding.select(rows)
            tokens = np.int32(chance.choices(range(VOCAB), k=len(rows)))

    for_random_cases(2, check)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("threads", [2, 5])
def test_threads_that_share_the_products_change_no_result(int8, threads):
    network = disturbed(dim=300, ffn_dim=1000, encoder_layers=1, decoder_layers=1, bias=True)
    if int8:
        network.quantize()
    model, source = Ensemble([network]), PackedSequences.of([[5, 6, 7, 8, 2]])
    alone, shared = (beam_search(model.start_replay(source, 9, n), MASK, [8], Beam(5)) for n in (1, threads))
    assert alone == shared


def test_changed_weights_are_recorded_again():
    (network,) = members_of("transformer")
    model, source = Ensemble([network]), PackedSequences.of([[5, 6, 7, 2]])
    seen = [model.start_replay(source, 9).step(None).copy()]
    for name in ("decoder.norm.gain", "encoder.layers.0.feed_forward.up.weight", "embedding.weight"):
        for is_in_place in (True, False):
            weight = network.parameters()[name]
            if is_in_place:
                array_to_update(weight)[:] *= 1.5
            else:
                weight.assign(weight.numpy() * 1.5)
            seen.append(model.start_replay(source, 9).step(None).copy())
            np.testing.assert_array_equal(seen[-1], model.start(source).step(None))
    assert not any(np.array_equal(a, b) for a, b in itertools.pairwise(seen))


def test_a_plugins_part_and_a_very_long_search_are_left_to_the_layers():
    class OwnHead(SoftmaxHead):
        pass

    (network,), source = members_of("transformer"), PackedSequences.of([[5, 2]])
    assert not isinstance(Ensemble([network]).start_replay(source, 10**5), ReplayedDecoding)
    network.head = OwnHead(network.output, None)
    assert not isinstance(Ensemble([network]).start_replay(source, 9), ReplayedDecoding)


@pytest.mark.parametrize("kind", ["transformer", "ensemble"])
def test_logits_that_are_not_finite_are_refused(kind):
    members = members_of(kind)
    array_to_update(members[0].decoder.norm.gain)[0] = np.nan
    with pytest.raises(FloatingPointError):
        beam_search(Ensemble(members).start_replay(PackedSequences.of([[5, 2]]), 9), MASK, [8], Beam(2))


def test_wrong_arguments_of_a_replay_raise_and_never_crash():
    model, source = Ensemble(members_of("transformer")), PackedSequences.of([[5, 2], [6, 2]])
    for wrong in (
        lambda decoding: decoding.step(np.int32([1, VOCAB])),
        lambda decoding: decoding.step(np.int32([1])),
        lambda decoding: decoding.select(np.int32([2])),
        lambda decoding: decoding.select(np.int32([-1])),
        lambda decoding: (decoding.select(np.int32([1, 0])), decoding.step(None)),
        lambda decoding: (decoding.select(np.int32([])), decoding.step(None)),
        lambda decoding: [decoding.step(None) for _ in range(1000)],  # past the table of positions
        lambda decoding: beam_search(decoding, MASK, [5], Beam(2)),
        lambda decoding: beam_search(decoding, MASK, [5, 5], Beam(0)),
        lambda decoding: beam_search(decoding, LogitsMask(9, END, [], [5]), [5, 5], Beam(2)),
        lambda _: model.start_replay(PackedSequences.of([[VOCAB]]), 9),
    ):
        with pytest.raises((ValueError, IndexError)):
            wrong(model.start_replay(source, 9))

    active = kernels.sets.active()
    whole, matrix = (0, 0, -1, 0), np.zeros((2, 3), np.float32)
    for call in (
        ("no such kernel",),
        ("log", (9, 0, -1, 0)),
        ("log", (0, 2, 4, 0)),
        ("log", np.broadcast_to(matrix, (2, 3))),
        ("log", np.zeros((2, 3), np.int32)),
        ("log", whole, 1.0),
        ("fill", 1.0, whole),
        ("copy", (0, 0, -1, 1), whole),
        ("add_scaled", (0, 1, -1, 2), 1.0, (0, 1, -1, 2)),
        ("empty", whole, -1, 2),
        ("append", matrix, whole),
    ):
        with pytest.raises(ValueError):  # noqa: PT011
            active.native.Frame(active.compiled, 1, 1).run(active.native.Program((call,)), 0, (matrix,))


def test_what_a_recording_would_miss_is_refused():
    recorder = Recorder(kernels.sets.active())
    recorder.declare(rows=7)
    x = recorder.input("x", (7, 4))
    for unrecordable in (np.asarray, np.exp, np.sum, lambda x: x[1:], lambda x: x[np.arange(7, dtype=np.int32)]):
        with pytest.raises(TypeError):
            unrecordable(x)
