"""Decoding by recorded programs, which spares a search the interpreter.

The programs are recorded from the layers themselves, so no model is written twice. The layers stay the definition, and
serve whatever is not recorded: plugins, devices, and the kernel sets that leave products to BLAS.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from seq2seq.autodiff.checks import Offsets
from seq2seq.autodiff.tensor import array_of, is_unchanged, wrap
from seq2seq.data.batch import PackedSequences
from seq2seq.kernels import Array
from seq2seq.kernels.recording import Recorder, slot_of
from seq2seq.kernels.replay import Programs, ReplayedDecoding, as_loop
from seq2seq.kernels.sets import NativeKernelSet
from seq2seq.models.decoding import together
from seq2seq.nn.encoded_source import EncodedSource
from seq2seq.nn.encoder_decoder import Decoding, EncoderDecoder, encode, encoding_groups
from seq2seq.nn.module import Parameter, walk
from seq2seq.nn.network import Network

MOST_POSITIONS = 4096  # A program holds a table for all its positions, so a search that may need more is not replayed.
_LEAST_POSITIONS = 128
_ENCODER_INPUTS = ("source_tokens", "ids", "positions", "source_offsets", "states")
_BATCH_INPUTS = ("batch_size", "source_tokens", "longest", "source_offsets")


def is_recordable(network: Network) -> bool:
    """A plugin may compute anything on the host between two kernels, which a recording would miss."""
    parts = (type(part) for _, part in walk(network) if not isinstance(part, Parameter))
    return network.kernels.replays and all(part.__module__.startswith("seq2seq.nn.") for part in parts)


class RecordedModel:
    """The programs of a model's members. They hold its weights, and serve only while it `is_current`."""

    def __init__(self, members: Sequence[EncoderDecoder], with_head: bool, positions: int) -> None:
        """Record the programs for sources and outputs of at least so many `positions`."""
        kernels = members[0].kernels
        assert isinstance(kernels, NativeKernelSet)
        self._kernels, self._members, self._with_head = kernels, members, with_head
        self.positions = positions_for(positions)
        # A recurrent encoder's calls depend on the sentences' lengths, so it is left to its layers.
        self._encoders = [self._record_encoder(one) if one.config.encoder == "transformer" else None for one in members]
        self._decoder = self._record_decoder()
        self.is_current = is_unchanged([weight for one in members for weight in one.parameters().values()])

    def start(self, source: PackedSequences, threads: int) -> ReplayedDecoding:
        """Encode a batch, and return the state in which a search begins. The `threads` share its large products."""
        states = [self._encode(*one, source, threads) for one in zip(self._members, self._encoders, strict=True)]
        inputs = len(source), len(source.ids), source.longest(), source.offsets, *states
        frame, (start, step), native = self._decoder.new_frame(threads), self._decoder.programs, self._kernels.native
        frame.run(start, len(native.STEP_SLOTS), inputs)
        return ReplayedDecoding(native.Decoding(frame, step, len(source), self._members[0].config.start_token))

    def _encode(self, member: EncoderDecoder, encoder: Programs | None, source: PackedSequences, threads: int) -> Array:
        if encoder is None:
            return array_of(encode(member, source).states)
        states, frame = self._kernels.empty((len(source.ids), member.config.dim)), encoder.new_frame(threads)
        positions = source.positions()
        for group in encoding_groups(member, source):
            rows = slice(group.first_row - source.first_row, group.first_row - source.first_row + len(group.ids))
            frame.run(encoder.programs[0], 0, (len(group.ids), group.ids, positions[rows], group.offsets, states[rows]))
        return states

    def _record_encoder(self, member: EncoderDecoder) -> Programs:
        recorder, source = Recorder(self._kernels, self.positions), probe_sentences(probe_sizes([member]))
        positions, tokens = source.positions(), len(source.ids)
        recorder.declare(source_tokens=tokens, ids=source.ids, positions=positions, source_offsets=source.offsets)
        with recorder.recording() as calls:
            states = array_of(encode(member, source).states)
            recorder.copy(states, recorder.input("states", states.shape))
        return Programs(self._kernels, [calls], _ENCODER_INPUTS)

    def _record_decoder(self) -> Programs:
        recorder, sizes = Recorder(self._kernels, self.positions), probe_sizes(self._members)
        source = probe_sentences(sizes)
        offsets, count = Offsets(source.offsets), len(source)
        recorder.declare(batch_size=count, source_tokens=len(source.ids), longest=offsets.longest)
        recorder.declare(source_offsets=source.offsets)
        names = [f"states of member {index}" for index in range(len(self._members))]
        sources = [
            EncodedSource(source.ids, wrap(recorder.input(name, (len(source.ids), member.config.dim))), offsets)
            for name, member in zip(names, self._members, strict=True)
        ]
        with recorder.recording() as start:
            decoding = together([Decoding(*one, self._with_head) for one in zip(self._members, sources, strict=True)])

        steps, sentences, history = [], np.arange(count, dtype=np.int32), np.empty((count, 0), np.int32)
        for position, rows in enumerate(itertools.islice(sizes, 2)):
            parents = (np.arange(rows) * len(sentences) // rows).astype(np.int32)
            new_rows = np.arange(rows, dtype=np.int32) + (int(history.max()) + 1 if position else 0)
            sentences, history = sentences[parents], np.column_stack([history[parents], new_rows])
            tokens, positions = np.arange(rows, dtype=np.int32) % 2, np.full(rows, position, np.int32)
            bounds = np.searchsorted(sentences, np.arange(count + 1)).astype(np.int32)
            recorder.declare(hypotheses=rows, parents=parents, tokens=tokens, positions=positions)
            recorder.declare(sentences=sentences, offsets=bounds, history=history)
            with recorder.recording() as step:
                decoding.select(parents)
                logits = decoding.step(tokens)
            steps.append(step)
        slots = (*self._kernels.native.STEP_SLOTS, *_BATCH_INPUTS, *names)
        return Programs(self._kernels, as_loop(start, *steps), slots, {slot_of(logits): "logits"})


def positions_for(needed: int) -> int:
    """Round up, so that a program seldom has to be recorded again for a longer sentence."""
    return max(_LEAST_POSITIONS, 1 << (needed - 1).bit_length())


def probe_sizes(networks: Sequence[Network]) -> Iterator[int]:
    """Yield rising primes that are no size in these networks. Nor is the double of one, which R-Drop makes."""
    known = {size for network in networks for one in network.parameters().values() for size in one.shape}
    known |= {2 * network.config.max_distance + 1 for network in networks}
    primes = (n for n in itertools.count(5, 2) if all(n % factor for factor in range(3, math.isqrt(n) + 1)))
    return (size for size in primes if size not in known and 2 * size not in known)


def probe_sentences(sizes: Iterator[int]) -> PackedSequences:
    """Make up sentences whose number, greatest length and sum of lengths are each one of the `sizes`."""
    count, longest = next(sizes), next(sizes)
    others = next(size for size in sizes if size >= count + longest) - longest
    lengths = [longest, *((others + index) // (count - 1) for index in range(count - 1))]
    return PackedSequences.of([[1] * length for length in lengths])
