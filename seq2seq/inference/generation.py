"""Continuing a prompt with a language model, and giving out the text as it is written."""

import itertools
import logging
import numbers
import unicodedata
from collections.abc import Iterable, Iterator

from seq2seq.data.lines import too_long
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.kernels import Workers
from seq2seq.search.sampling import Sampler, SamplingOptions
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize_monolingual

log = logging.getLogger(__name__)

_MAX_PENDING = 16  # Byte tokens that have made no character after this many never will.


def continue_text(
    loaded: LoadedModel, prompt: str, length: int, options: SamplingOptions, workers: Workers | None = None
) -> Iterator[str]:
    """Return an iterator over the prompt and then the text of `length` more tokens, or fewer if the model writes EOS.

    Wrong arguments raise here, and not when the iterator is first read.
    """
    model, tokenizer = loaded.language_model(), loaded.tokenizers.target
    if not (isinstance(length, numbers.Integral) and length >= 0):
        raise InputError(f"--length must be a whole number of at least 0, not {length!r}.")
    if not isinstance(prompt, str):
        raise ArgumentTypeError(f"The prompt must be one string, not {type(prompt).__name__}.")
    if too_long(prompt) or any(unicodedata.category(character) == "Cs" for character in prompt):
        raise InputError("The prompt must be valid Unicode text of at most 1 MB.")
    prompt = normalize_monolingual(prompt, loaded.text.lowercase)
    ids = tokenizer.encode([prompt])[0][:-1] or [model.config.start_token]
    if unknown := ids.count(tokenizer.unknown):
        log.warning("%d characters of the prompt never came up in training, so the model cannot read them.", unknown)
    suppressed = list(tokenizer.suppressed_tokens(layout=True))
    # An imported model such as GPT-2 starts and ends a text with EOS. Our own models have never seen that token.
    if model.config.start_token != tokenizer.end:
        suppressed.append(tokenizer.end)
    sampler, text = Sampler(options, suppressed), model.start()

    def tokens() -> Iterator[int]:
        unread = ids
        for _ in range(length):
            (logits,) = workers.map(text.extend, [unread]) if workers else [text.extend(unread)]
            unread = [sampler.draw(logits)]
            if unread == [tokenizer.end]:
                return
            yield unread[0]

    return itertools.chain([prompt], _decode_incrementally(tokenizer, tokens()))


def _decode_incrementally(tokenizer: Tokenizer, tokens: Iterable[int]) -> Iterator[str]:
    """Yield the text of the tokens as they come.

    A token is held back until the next one is known, since that may complete its character, accent or syllable.
    """

    def decode(ids: list[int]) -> str:
        return unicodedata.normalize("NFC", tokenizer.decode(ids))

    pending: list[int] = []
    for token in tokens:
        before, new = decode(pending), decode([token])
        joins = decode([*pending, token]) != before + new or (new and unicodedata.combining(new[0]))
        unfinished = before.endswith("\ufffd") and new.startswith("\ufffd") and len(pending) < _MAX_PENDING
        if not joins and not unfinished:
            yield before
            pending = []
        pending.append(token)
    yield decode(pending)
