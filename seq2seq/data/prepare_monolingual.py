"""From running text to a tokenizer and one long array of token ids."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from seq2seq import files
from seq2seq.data.batch import Ids
from seq2seq.data.corpus import Corpus
from seq2seq.data.monolingual import passages_of
from seq2seq.data.prepared import HELD_OUT_TEXT, Preparation, TokenizerOrigin, Written, warn_of_unknown
from seq2seq.data.tokenizers import choosing
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import InputError

_IDS = "text.ids"
_SAMPLE, _CHUNK = 10_000, 200  # passages
_MOST_HELD_OUT, _PASSAGES_PER_HELD_OUT = 100, 20


@dataclass(frozen=True)
class PreparedMonolingual:
    tokenizers: Tokenizers
    ids: Ids  # the corpora follow one another
    corpus_sizes: list[int]
    held_out: str


class MonolingualPreparation(Preparation):
    def open(self, folder: Path, origin: TokenizerOrigin, threads: int) -> PreparedMonolingual:
        tokenizers, corpus_sizes, names = self._reuse_or_make(folder, origin, threads)
        held_out = (folder / HELD_OUT_TEXT).read_bytes().decode() if HELD_OUT_TEXT in names else ""
        return PreparedMonolingual(tokenizers, np.asarray(np.memmap(folder / _IDS, "<i4", "r")), corpus_sizes, held_out)

    def _make(self, folder: Path, origin: TokenizerOrigin, threads: int) -> Written:
        sample, characters, total = self._survey()
        # Evenly spaced, so that they draw on all of the text.
        wanted = min(total // _PASSAGES_PER_HELD_OUT, _MOST_HELD_OUT) if self._settings.valid is None else 0
        held_out = {(2 * i + 1) * total // (2 * wanted): "" for i in range(wanted)}
        texts = [passage for number, passage in sample if number not in held_out]
        asked = self._settings.tokenizer
        if origin.operations:
            asked = choosing.for_monolingual(sum(len(passage) for _, passage in sample) * total / len(sample))
        if asked.type == "char" or origin.extend:  # no character may be unknown for not being in the sample
            texts += [character for character, only_in in characters.items() if only_in not in held_out]
        tokenizers = origin.fixed or Tokenizers.for_monolingual(asked, [*texts, "\n"])
        if origin.extend:
            tokenizers = tokenizers.extended(lambda: (("", text) for text in texts))

        numbers, sizes, unknown = count(), [], 0

        def kept(corpus: Corpus) -> Iterator[str]:
            for passage in passages_of(corpus, self._settings.lowercase):
                if (number := next(numbers)) in held_out:
                    held_out[number] = passage
                else:
                    yield passage

        with (folder / _IDS).open("wb") as file:
            for corpus in self._corpora:
                passages = kept(corpus)
                sizes.append(0)
                while chunk := list(islice(passages, _CHUNK)):
                    ids = encode_monolingual(tokenizers.target, chunk, threads)
                    file.write(ids.astype("<i4").tobytes())
                    sizes[-1] += len(ids)
                    unknown += int(np.sum(ids == tokenizers.target.unknown))
        files.flush(folder / _IDS)
        warn_of_unknown(unknown)
        if held_out:
            files.write_bytes(folder / HELD_OUT_TEXT, ("".join(held_out.values()).rstrip("\n") + "\n").encode())
        return Written(tokenizers, sizes, [_IDS, *[HELD_OUT_TEXT] * bool(held_out)])

    def _survey(self) -> tuple[list[tuple[int, str]], dict[str, int | None], int]:
        """A sample of numbered passages; each character, with the passage that alone has it, if one does; the count."""
        chance, number = random.Random(1), -1
        sample: list[tuple[int, str]] = []
        characters: dict[str, int | None] = {}
        everything = chain.from_iterable(passages_of(corpus, self._settings.lowercase) for corpus in self._corpora)
        for number, passage in enumerate(everything):
            if number < _SAMPLE:
                sample.append((number, passage))
            elif (place := chance.randrange(number + 1)) < _SAMPLE:
                sample[place] = number, passage
            for character in sorted(set(passage)):
                characters[character] = None if character in characters else number
        if not "".join(characters).strip():
            raise InputError("data.train holds no text: its files are empty.")
        return sample, characters, number + 1


def encode_monolingual(tokenizer: Tokenizer, passages: Sequence[str], threads: int = 1) -> Ids:
    """With no end marks."""
    return np.fromiter(chain.from_iterable(ids[:-1] for ids in tokenizer.encode(passages, threads)), np.int32)
