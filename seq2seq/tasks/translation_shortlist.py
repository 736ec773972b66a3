"""Making a run's shortlist: its lists come from the training pairs, and its caution from the validation pairs."""

import logging
import math
from collections.abc import Mapping

import numpy as np

from seq2seq.data.batch import group_by_tokens
from seq2seq.data.cooccurrence import cooccurrences
from seq2seq.data.corpus import Pairs
from seq2seq.data.store import TokenStore
from seq2seq.inference import scoring
from seq2seq.inference.decoding import logits_mask_of
from seq2seq.inference.shortlisting import can_shortlist, fit_shortlist
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.shortlist import Shortlist

log = logging.getLogger(__name__)

_COMMON, _LISTED = 480, 6  # tokens for every sentence, and for each source token
_LEAST_VOCABULARY = 4 * _COMMON
# The counting takes about a hundredth of the time that training on so many times the tokens has taken.
_TRAINED_PER_COUNTED, _LEAST_COUNTED, _MOST_COUNTED = 4, 50_000, 1_000_000
_LEAST_VALID_PER_DIM, _MOST_VALID_TOKENS, _LONGEST_VALID = 20, 15_000, 256


def make_shortlist(
    best: LoadedModel, store: TokenStore, valid: Mapping[str | None, Pairs], trained_tokens: int
) -> Shortlist | None:
    source, target, network = best.tokenizers.source, best.tokenizers.target, best.network
    counted = min(trained_tokens // _TRAINED_PER_COUNTED, _MOST_COUNTED)
    # A pretrained translator knows far more words than the run's corpus has.
    if source.is_of_pretrained_translator or target.size < _LEAST_VOCABULARY or not can_shortlist(best):
        return None
    if counted < _LEAST_COUNTED:
        needed = f"{_LEAST_COUNTED * _TRAINED_PER_COUNTED:,}"
        log.info("Made no shortlist for faster translation: that needs training on %s target tokens.", needed)
        return None
    if not (pairs := _validation_pairs(best, valid)):
        needed = f"{_LEAST_VALID_PER_DIM * network.config.dim:,}"
        log.info("Made no shortlist for faster translation: that needs a validation set of %s target tokens.", needed)
        return None
    stride = math.ceil(store.target.tokens_before(len(store)) / counted)
    sample, is_joint = store.batch(np.arange(0, len(store), stride)), not network.config.source_vocab_size
    found = cooccurrences(sample, (source.size, target.size), _COMMON, _LISTED, copies=is_joint)
    return fit_shortlist(network, found, logits_mask_of(target), pairs)


def _validation_pairs(best: LoadedModel, valid: Mapping[str | None, Pairs]) -> list[scoring.EncodedPair]:
    """Return a sample from all languages, or no pairs if they are too few to fit anything to."""
    pairs: list[scoring.EncodedPair] = []
    for name, texts in valid.items():
        sources, targets = [source for source, _ in texts], [target for _, target in texts]
        pairs += scoring.encode_pairs(best.for_language(name), sources, targets)
    pairs = [pair for pair in pairs if max(map(len, pair)) <= _LONGEST_VALID]
    lengths = [len(target) for _, target in pairs]
    if sum(lengths) < _LEAST_VALID_PER_DIM * best.network.config.dim:
        return []
    order = np.random.default_rng(0).permutation(len(pairs)).tolist()
    return [pairs[index] for index in next(group_by_tokens(order, lengths, _MOST_VALID_TOKENS))]
