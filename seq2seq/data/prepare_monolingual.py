"""Prepare monolingual text for a language model: train a tokenizer, hold out a slice, and write the token ids."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seq2seq import files
from seq2seq.data.batch import Ids
from seq2seq.data.corpus import Corpus
from seq2seq.data.monolingual import passages_of
from seq2seq.data.prepared import HELD_OUT_TEXT, Preparation, TokenizerOrigin, Written, warn_of_unknown
from seq2seq.data.store import TEXT_IDS
from seq2seq.data.tokenizers import choosing
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import InputError

_SAMPLE_PASSAGES, _CHUNK_PASSAGES = 10_000, 200
_MAX_HELD_OUT, _PASSAGES_PER_HELD_OUT = 100, 20


@dataclass(frozen=True)
class PreparedMonolingual:
    tokenizers: Tokenizers
    ids: Ids  # of all the corpora, one after another
    corpus_sizes: list[int]  # in tokens
    held_out: str  # empty if the run has a validation set of its own


class _Survey(NamedTuple):
    """The result of the first pass. Passages are numbered from 0, through all the corpora."""

    sample: list[tuple[int, str]]  # a uniform sample of the passages, with their numbers
    characters: dict[str, int | None]  # each one, with the number of its passage if it occurs in only one
    passages: int


class MonolingualPreparation(Preparation):
    """Prepares the data of a language model."""

    digest_name = "ProsePreparation"

    def open(self, folder: Path, origin: TokenizerOrigin, threads: int) -> PreparedMonolingual:
        """Return the prepared data in `folder`, after making it if it is missing or out of date."""
        tokenizers, corpus_sizes, names, _ = self._reuse_or_make(folder, origin, threads)
        held_out = read_held_out(folder) if HELD_OUT_TEXT in names else ""
        ids = np.asarray(np.memmap(folder / TEXT_IDS, "<i4", "r"))
        return PreparedMonolingual(tokenizers, ids, corpus_sizes, held_out)

    def _make(self, folder: Path, origin: TokenizerOrigin, threads: int) -> Written:
        survey = self._survey()
        held_out = self._held_out_numbers(survey.passages)
        tokenizers = self._tokenizers(survey, held_out, origin)
        corpus_sizes, held_out_text = self._write_ids(folder / TEXT_IDS, tokenizers.target, held_out, threads)
        names = [TEXT_IDS]
        if held_out:
            files.write_bytes(folder / HELD_OUT_TEXT, (held_out_text.rstrip("\n") + "\n").encode())
            names.append(HELD_OUT_TEXT)
        return Written(tokenizers, corpus_sizes, names)

    def _survey(self) -> _Survey:
        rng, number = random.Random(1), -1
        sample: list[tuple[int, str]] = []
        characters: dict[str, int | None] = {}
        everything = chain.from_iterable(passages_of(corpus, self._settings.lowercase) for corpus in self._corpora)
        for number, passage in enumerate(everything):
            if number < _SAMPLE_PASSAGES:  # reservoir sampling
                sample.append((number, passage))
            elif (place := rng.randrange(number + 1)) < _SAMPLE_PASSAGES:
                sample[place] = number, passage
            for character in sorted(set(passage)):
                characters[character] = None if character in characters else number
        if not "".join(characters).strip():
            raise InputError("data.train holds no text: its files are empty.")
        return _Survey(sample, characters, number + 1)

    def _held_out_numbers(self, passages: int) -> set[int]:
        """Choose one passage in twenty, up to 100. They are evenly spaced, so that they draw on all of the text."""
        if self._settings.valid is not None:
            return set()
        wanted = min(passages // _PASSAGES_PER_HELD_OUT, _MAX_HELD_OUT)
        return {(2 * i + 1) * passages // (2 * wanted) for i in range(wanted)}

    def _tokenizers(self, survey: _Survey, held_out: set[int], origin: TokenizerOrigin) -> Tokenizers:
        wanted = self._settings.tokenizer
        if origin.operations:
            sampled_characters = sum(len(passage) for _, passage in survey.sample)
            wanted = choosing.for_monolingual(sampled_characters * survey.passages / len(survey.sample))
        texts = [passage for number, passage in survey.sample if number not in held_out]
        if wanted.type == "char" or origin.extend:  # a character must not be unknown just because the sample lacks it
            texts += [character for character, only_in in survey.characters.items() if only_in not in held_out]
        tokenizers = origin.fixed or Tokenizers.for_monolingual(wanted, [*texts, "\n"])
        if origin.extend:
            tokenizers = tokenizers.extended(lambda: (("", text) for text in texts))
        return tokenizers

    def _write_ids(self, path: Path, tokenizer: Tokenizer, held_out: set[int], threads: int) -> tuple[list[int], str]:
        """Write the ids of the passages that are not held out. Return each corpus's size, and the held-out text."""
        numbers, corpus_sizes, unknown = count(), [], 0
        held_out_passages: list[str] = []

        def training_passages(corpus: Corpus) -> Iterator[str]:
            for passage in passages_of(corpus, self._settings.lowercase):
                if next(numbers) in held_out:
                    held_out_passages.append(passage)
                else:
                    yield passage

        with path.open("wb") as file:
            for corpus in self._corpora:
                passages = training_passages(corpus)
                corpus_sizes.append(0)
                while chunk := list(islice(passages, _CHUNK_PASSAGES)):
                    ids = encode_monolingual(tokenizer, chunk, threads)
                    file.write(ids.astype("<i4").tobytes())
                    corpus_sizes[-1] += len(ids)
                    unknown += int(np.sum(ids == tokenizer.unknown))
        files.flush(path)
        warn_of_unknown(unknown)
        return corpus_sizes, "".join(held_out_passages)


def read_held_out(folder: Path) -> str:
    """Return the held-out text in a run's data folder, which is empty if there is none."""
    path = folder / HELD_OUT_TEXT
    return path.read_bytes().decode() if path.is_file() else ""


def encode_monolingual(tokenizer: Tokenizer, passages: Sequence[str], threads: int = 1) -> Ids:
    """Return the token ids of the passages, one after another, with no EOS between them."""
    return np.fromiter(chain.from_iterable(ids[:-1] for ids in tokenizer.encode(passages, threads)), np.int32)
