"""Where a model looks in a sentence as it writes each token of the translation."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tape import observing
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import InputError
from seq2seq.inference.translator import Translator
from seq2seq.kernels import Array, Workers
from seq2seq.nn.network import Network
from seq2seq.plots.markup import writable
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize

MAX_TOKENS = 120  # of the sentence, past which no label could be read
END = "</s>"

_LONGEST_CHARACTER = 4  # in tokens, if it is spelt as bytes


class Attention(NamedTuple):
    sentence: str
    translation: str
    source: list[str]  # the tokens' labels
    target: list[str]
    weights: Array  # [layers, heads, target, source]; each row sums to 1


def attention_of(loaded: LoadedModel, sentence: str) -> Attention:
    """The translation is that of `s2s test`."""
    if loaded.network.config.encoder is None:
        raise InputError("--attention is between a sentence and its translation, but this is a language model.")
    text, tokenizers = loaded.text.as_source(writable(sentence.replace("\n", " "))), loaded.tokenizers
    (source,) = tokenizers.source.encode([text])
    if not text:
        raise InputError("--attention needs a sentence to translate.")
    if len(source) > MAX_TOKENS:
        raise InputError(f"The sentence has {len(source):,} tokens, past the limit of {MAX_TOKENS} for --attention.")
    best = Translator(loaded, Workers(1)).tokens_for(source)
    target = [*best, tokenizers.target.end]
    weights = weights_of(loaded.network, source, target)
    columns, rows = _labels(tokenizers.source, source), _labels(tokenizers.target, target)
    weights = np.add.reduceat(np.add.reduceat(weights, list(columns), 3), list(rows), 2)
    weights /= weights.sum(3, keepdims=True)
    translation = normalize(tokenizers.target.decode(best))
    return Attention(text, translation, list(columns.values()), list(rows.values()), weights)


def weights_of(network: Network, source: Sequence[int], target: Sequence[int]) -> Array:
    """[layers, heads, target, source]. No op stores them, so they are worked out from what the ops take and give."""
    layers: list[Array] = []
    steps: list[Array] = []

    def observe(op: str, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor]) -> None:
        if op == "attention":
            heads = network.config.heads
            query, key_value = (np.asarray(tensor) for tensor in inputs)
            query, key = query.reshape(len(target), heads, -1), key_value.reshape(len(source), 2, heads, -1)[:, 0]
            layers.append(autodiff.softmax(np.einsum("thd,shd->hts", query, key) / query.shape[2] ** 0.5).numpy())
        elif op == "additive_attention":
            coverage = inputs[2]  # if there is one, the op gives the weights added to it
            steps.append(outputs[1].numpy()[0] - (0 if coverage is None else coverage.numpy()[0]))

    with observing(observe):
        network.token_log_probs(Batch(PackedSequences.of([source]), PackedSequences.of([target])))
    return np.array(layers) if layers else np.array([[steps]])


def _labels(tokenizer: Tokenizer, ids: Sequence[int]) -> dict[int, str]:
    """By the first token of each. The bytes of one character share a label, as do a letter and its accents."""

    def text(start: int, stop: int) -> str:
        return unicodedata.normalize("NFC", tokenizer.decode(ids[start:stop]))

    starts = [0] if len(ids) > 1 else []
    for place in range(1, len(ids) - 1):
        before, own, both = text(starts[-1], place), text(place, place + 1), text(starts[-1], place + 1)
        unfinished = before.endswith("\N{REPLACEMENT CHARACTER}") and place - starts[-1] < _LONGEST_CHARACTER
        joins = len(both) < len(before) + len(own) or (own and unicodedata.category(own[0]).startswith("M"))
        if not (unfinished or joins or (not before and tokenizer.type != "char")):  # a lone mark of a space is empty
            starts.append(place)
    labels = {}
    for start, stop, after in zip(
        starts, [*starts[1:], len(ids) - 1], [*starts[2:], *[len(ids) - 1] * 2], strict=False
    ):
        own, following = text(start, stop), text(stop, after)
        inside_word = tokenizer.type != "char" and text(start, after) == own + following
        hyphen = "-" if inside_word and _is_narrow_letter(own[-1:]) and _is_narrow_letter(following[:1]) else ""
        labels[start] = (own.strip() or "\N{OPEN BOX}") + hyphen
    return labels | {len(ids) - 1: END}


def _is_narrow_letter(character: str) -> bool:
    """Scripts of wide letters do not hyphenate."""
    return character.isalpha() and unicodedata.east_asian_width(character) not in "WF"
