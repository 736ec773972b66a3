"""Preparing a model's shortlist for a search, and fitting one to the model's outputs."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from seq2seq.autodiff.tensor import array_of, is_quantized, packed_transpose
from seq2seq.data.batch import Batch, group_by_tokens
from seq2seq.data.cooccurrence import Cooccurrences
from seq2seq.inference import scoring
from seq2seq.kernels import Array
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.heads import SoftmaxHead
from seq2seq.nn.network import Network, Regularization
from seq2seq.search.logits_mask import LogitsMask
from seq2seq.search.shortlist import ShortlistedBatch, ShortlistedLayer
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.shortlist import Shortlist

log = logging.getLogger(__name__)

_BATCH_TOKENS = 256
_MISSED_SHARE = 0.001  # of the tokens, at which the whole layer has another favourite than the shortlist
_LEAST_MARGIN = 1.0  # Other text than the validation set's may miss more, so some caution always stays.
_MOST_UNSURE = 0.5  # If a larger share of the rows needs the whole layer, the shortlist gains too little.
_LEAST_REST = 1e-4  # A smaller chance is lost in the rounding of the sum that it is taken from.


def can_shortlist(loaded: LoadedModel) -> bool:
    """A shortlist is fitted to one built-in network's softmax."""
    network, *others = loaded.all_members()
    is_built_in = type(network) is EncoderDecoder and type(network.head) is SoftmaxHead
    return not others and is_built_in


def shortlisted_layer(network: Network, shortlist: Shortlist, mask: LogitsMask) -> ShortlistedLayer:
    weight = array_of(network.output)
    bias = None if network.output_bias is None else array_of(network.output_bias)
    # EOS, the markers and the like are always common. One column of the masks then serves for all listed tokens.
    is_common = ~mask.visible & (mask.masks == 0).any(0)
    is_common[shortlist.common] = True
    common = np.flatnonzero(is_common)
    is_listed = (mask.visible & ~is_common)[shortlist.targets]
    masks = np.empty((len(mask.masks), len(common) + 1 + len(weight)), np.float32)
    masks[:] = mask.masks[:, [mask.visible.argmax()]]
    masks[:, : len(common)], masks[:, len(common)] = mask.masks[:, common], -np.inf  # The rest is never chosen.
    common_weight = np.vstack([weight[common], shortlist.rest[:-1]])
    common_bias = np.append(np.zeros(len(common)) if bias is None else bias[common], shortlist.rest[-1])
    return ShortlistedLayer(
        weight=weight,
        bias=bias,
        packed=packed_transpose(network.output),
        common=np.append(common, mask.end).astype(np.int32),
        common_bias=common_bias.astype(np.float32),
        common_packed=network.kernels.pack(common_weight.T, is_quantized(network.output)),
        offsets=np.append(0, is_listed.cumsum())[shortlist.offsets].astype(np.int32),
        targets=shortlist.targets[is_listed],
        masks=masks,
        margin=shortlist.margin,
    )


def fit_shortlist(
    network: Network, lists: Cooccurrences, mask: LogitsMask, pairs: Sequence[scoring.EncodedPair]
) -> Shortlist | None:
    """Give the lists their estimate of the rest and their margin, by pairs that they were not made from.

    Return None if the lists would too seldom do.
    """
    without_rest = np.append(np.zeros(network.config.dim), -np.inf).astype(np.float32)
    layer = shortlisted_layer(network, Shortlist(*lists, rest=without_rest, margin=0.0), mask)
    states, rest, best, is_missed = map(np.concatenate, zip(*_observe(network, layer, mask, pairs), strict=True))
    features = np.column_stack([states, np.ones(len(states))])
    # This is ridge regression, with just enough of a penalty to make it well posed.
    weights = np.linalg.solve(features.T @ features + np.eye(features.shape[1]), features.T @ rest)
    leads = best - features @ weights
    allowed = int(_MISSED_SHARE * len(leads))
    leads_of_misses = np.sort(leads[is_missed])[::-1]
    margin = float(max([_LEAST_MARGIN, *leads_of_misses[allowed : allowed + 1]]))
    unsure = float(np.mean(leads <= margin))
    if unsure > _MOST_UNSURE:
        log.info("Made no shortlist: the model is too often in doubt to translate faster with one.")
        return None
    log.info(
        "Made a shortlist, so that %.0f%% of translation's steps score only the likely tokens.", 100 - 100 * unsure
    )
    return Shortlist(*lists, rest=weights.astype(np.float32), margin=margin)


def _observe(
    network: Network, layer: ShortlistedLayer, mask: LogitsMask, pairs: Sequence[scoring.EncodedPair]
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield for each target token: the state, the logit of the rest, the best listed logit, and if it is beaten."""
    k = network.kernels

    def best_and_normalizer(logits: Array, masks: Array) -> tuple[Array, Array]:
        best, normalizers, rows = k.empty((len(logits), 1)), k.empty((len(logits),)), np.zeros(len(logits), np.int32)
        k.top_tokens(logits, masks[:, : logits.shape[1]], rows, best, np.empty(best.shape, np.int32), normalizers)
        return best[:, 0] + normalizers, normalizers.astype(np.float64)

    for group in group_by_tokens(range(len(pairs)), [len(target) for _, target in pairs], _BATCH_TOKENS):
        batch: Batch = scoring.as_batch([pairs[index] for index in group])
        output = network.teacher_force(batch, Regularization())
        states, sentences = array_of(output.hidden), np.arange(len(batch)).repeat(output.offsets.lengths)
        listed_logits = ShortlistedBatch(layer, batch.source.ids, batch.source.offsets).logits(states, sentences)
        best_listed, listed = best_and_normalizer(listed_logits, layer.masks)
        best, whole = best_and_normalizer(array_of(network.head(*output)), mask.masks)
        rest = whole + np.log(np.maximum(-np.expm1(listed - whole), _LEAST_REST))
        yield states, rest, best_listed, best > best_listed + 1e-3
