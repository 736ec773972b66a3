"""A prompt in, a language model's continuation out, as it is written."""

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

_MOST_PENDING = 16  # tokens. Bytes that have made no character by then never will


def continue_text(
    loaded: LoadedModel, prompt: str, length: int, options: SamplingOptions, workers: Workers | None = None
) -> Iterator[str]:
    """The prompt, then pieces of `length` more tokens; fewer if the model ends the text. Mistakes raise at once."""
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
    # Our own models have never seen an end mark.
    never = [tokenizer.end] * (model.config.start_token != tokenizer.end)
    sampler, text = Sampler(options, [*tokenizer.suppressed_tokens(layout=True), *never]), model.start()

    def tokens() -> Iterator[int]:
        unread = ids
        for _ in range(length):
            (logits,) = workers.map(text.extend, [unread]) if workers else [text.extend(unread)]
            unread = [sampler.draw(logits)]
            if unread == [tokenizer.end]:
                return
            yield unread[0]

    def pieces() -> Iterator[str]:
        yield prompt
        yield from _decode_as_it_comes(tokenizer, tokens())

    return pieces()


def _decode_as_it_comes(tokenizer: Tokenizer, tokens: Iterable[int]) -> Iterator[str]:
    """Each token's text, held back until the next shows that it completes no character, accent or syllable of it."""

    def decode(ids: list[int]) -> str:
        return unicodedata.normalize("NFC", tokenizer.decode(ids))

    pending: list[int] = []
    for token in tokens:
        before, new = decode(pending), decode([token])
        joins = decode([*pending, token]) != before + new or (new and unicodedata.combining(new[0]))
        unfinished = before.endswith("\ufffd") and new.startswith("\ufffd") and len(pending) < _MOST_PENDING
        if not joins and not unfinished:
            yield before
            pending = []
        pending.append(token)
    yield decode(pending)
