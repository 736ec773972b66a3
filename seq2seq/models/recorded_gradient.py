"""A training step's forward and backward pass as one recorded program, which spares it the interpreter's lock."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from seq2seq.autodiff import Tensor, Variable
from seq2seq.autodiff.layers import interleaved_rows
from seq2seq.autodiff.tape import accumulate, observing
from seq2seq.autodiff.tensor import array_of, is_unchanged
from seq2seq.data.batch import Batch, Candidates, PackedSequences
from seq2seq.kernels import Array
from seq2seq.kernels.recording import Recorder
from seq2seq.kernels.replay import Programs
from seq2seq.kernels.sets import NativeKernelSet
from seq2seq.models.replay import is_recordable, positions_for, probe_sentences, probe_sizes
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.layers import dropout_key
from seq2seq.nn.network import Network, Regularization

_SIDES = ("source", "target")


def can_record_gradient(network: Network) -> bool:
    """A recurrent layer's calls depend on the sentences' lengths, and the other exceptions use NumPy between them."""
    config = network.config
    if not (type(network) is EncoderDecoder and config.encoder == config.decoder == "transformer"):
        return False
    uses_numpy = config.gated or config.scale_output or config.output_bias
    return not uses_numpy and not network.kernels.uses_blas and is_recordable(network)


class RecordedGradient:
    """The gradient of `network.loss` for these variables, on each batch that it `serves`. Threads may share it."""

    def __init__(
        self, network: Network, variables: Sequence[Variable], like: Batch, longest: int, regularization: Regularization
    ) -> None:
        """Record it for batches that have candidates if `like` has, and sentences of up to `longest` tokens."""
        kernels = network.kernels
        assert isinstance(kernels, NativeKernelSet)
        self._start_token, self._positions = network.config.start_token, positions_for(longest)
        self._kind = self._kind_of(like, regularization)
        # No layer draws more masks than a decoder's, and the embedding draws one.
        self._masks = 1 + 3 * max(network.config.encoder_layers, network.config.decoder_layers)
        if not (regularization.dropout or regularization.input_dropout):
            self._masks = 0
        probe, regularization = _probe(network, like), regularization._replace(seed="probe")
        inputs, recorder = self._inputs(probe, regularization), Recorder(kernels, self._positions)
        recorder.declare(**inputs)
        names = [f"gradient {index}" for index in range(len(variables))]
        buffers = {one: recorder.input(name, one.shape) for one, name in zip(variables, names, strict=True)}
        with recorder.recording() as calls, observing(_refuse_host_results):
            accumulate(lambda: network.loss(probe, regularization), buffers)
        self._losses_slot = len(inputs) + len(names)
        self._programs = Programs(kernels, [calls], [*inputs, *names, "losses"], {recorder.summed: "losses"})
        self._is_current = is_unchanged(list(network.parameters().values()))

    def serves(self, batch: Batch, longest: int, regularization: Regularization) -> bool:
        fits = self._kind == self._kind_of(batch, regularization) and longest <= self._positions
        return fits and self._is_current()

    def accumulate(self, batch: Batch, regularization: Regularization, buffers: Iterable[Array]) -> float:
        """Add each variable's gradient to its buffer, and return its loss."""
        frame = self._programs.new_frame()
        frame.run(self._programs.programs[0], 0, (*self._inputs(batch, regularization).values(), *buffers))
        total = float(np.float32(frame.get(self._losses_slot).sum(dtype=np.float64)))
        return total / 2 if regularization.r_drop else total

    @staticmethod
    def _kind_of(batch: Batch, regularization: Regularization) -> object:
        return batch.candidates is None, regularization._replace(seed="")

    def _inputs(self, batch: Batch, regularization: Regularization) -> dict[str, Any]:
        """Return all that the layers compute on the host. Anything that is missing here makes the recording fail."""
        inputs: dict[str, Any] = {"source_ids": batch.source.ids, "target_ids": batch.target.shifted(self._start_token)}
        passes = regularization.passes()
        for side, sentences in zip(_SIDES, (batch.source, batch.target), strict=True):
            inputs[f"{side}_tokens"], inputs[f"{side}_first_row"] = len(sentences.ids), sentences.first_row
            inputs[f"{side}_offsets"], inputs[f"{side}_positions"] = sentences.offsets, sentences.positions()
            for index, one in enumerate(passes):
                for mask in range(1, self._masks + 1):
                    inputs[f"{side}_mask_{mask}_{index}"] = dropout_key(one.seed_for(side), mask)
        classes = batch.target.ids
        if (candidates := batch.candidates) is not None:
            inputs |= {"candidate_count": len(candidates.ids), "candidates": candidates.ids, "bias": candidates.bias}
            classes = candidates.index_of(classes)
        if regularization.r_drop:
            inputs["first_rows"], inputs["second_rows"] = interleaved_rows(len(classes), 2)
            inputs["both_rows"] = 2 * len(classes)
        return inputs | {"classes": classes.repeat(len(passes))}


def _probe(network: Network, like: Batch) -> Batch:
    """Make up a batch in which no two sizes and no two arrays are alike."""
    sizes = probe_sizes([network])
    source = probe_sentences(sizes)
    lengths = np.diff(source.offsets)
    lengths[0] += next(sizes) - len(source.ids)
    target = PackedSequences.of([[0] * (length - 1) + [1] for length in lengths])
    candidates = None
    if like.candidates:
        count = next(sizes)  # The ids need not differ, and a small vocabulary has too few for that.
        candidates = Candidates(np.minimum(np.arange(count, dtype=np.int32), 1), np.full(count, 0.5, np.float32))
    first_rows = 10**9 + 7, 10**9 + 9
    source, target = (
        PackedSequences(one.ids, one.offsets, row) for one, row in zip((source, target), first_rows, strict=True)
    )
    return Batch(source, target, candidates=candidates)


def _refuse_host_results(op: str, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor]) -> None:
    """NumPy would compute such an op once, from the weights as they are now."""
    if any(output.shape and isinstance(array_of(output), np.ndarray) for output in outputs):
        raise TypeError(f"The op {op} cannot be recorded for training.")
