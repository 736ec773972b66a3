"""Prepare corpora of pairs for training: train the tokenizers, hold out a slice, and write the token store."""

import logging
import unicodedata
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from seq2seq import files
from seq2seq.config.protections import Protection
from seq2seq.config.settings import DataSettings
from seq2seq.data.augmentation import NEED_STAND_INS, Augmentation, choose_augmentations
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.corpus import Corpus, Pair, Pairs
from seq2seq.data.evidence import Evidence, choose_protections, examine
from seq2seq.data.made_up import make_up
from seq2seq.data.multilingual import by_language
from seq2seq.data.prepared import HELD_OUT_PAIRS, Preparation, TokenizerOrigin, Written, warn_of_unknown
from seq2seq.data.selection import Selection, source_tags
from seq2seq.data.store import TokenStore, write_store
from seq2seq.data.survey import Survey, survey
from seq2seq.data.tokenizers import choosing
from seq2seq.data.tokenizers.markers import markers_of
from seq2seq.data.tokenizers.pair import PairReader, Tokenizers
from seq2seq.text.lexicon import Lexicon
from seq2seq.text.special_tokens import SYNTHETIC, TagSet, languages_among

log = logging.getLogger(__name__)

_CHUNK_PAIRS = 2000
_EVIDENCE, _LEXICON = "evidence.json", "lexicon.json"


@dataclass(frozen=True)
class PreparedPairs:
    tokenizers: Tokenizers
    store: TokenStore  # Made-up examples, if there are any, are its last corpus.
    made_up: int
    held_out: list[tuple[str, str]]  # empty if the run has a validation set of its own
    evidence: Evidence | None  # None if data.protections is none
    lexicon: Lexicon | None


class PairPreparation(Preparation):
    """Prepares the data of a translation model."""

    digest_name = "PairPreparation"

    def open(self, folder: Path, origin: TokenizerOrigin, threads: int) -> PreparedPairs:
        """Return the prepared data in `folder`, after making it if it is missing or out of date."""
        tokenizers, corpus_sizes, names, made_up = self._reuse_or_make(folder, origin, threads)
        held_out = read_held_out(folder) if HELD_OUT_PAIRS[0] in names else []
        evidence = Evidence.model_validate_json((folder / _EVIDENCE).read_bytes()) if _EVIDENCE in names else None
        lexicon = Lexicon.from_bytes((folder / _LEXICON).read_bytes()) if _LEXICON in names else None
        store = TokenStore(folder, [*corpus_sizes, made_up] if made_up else corpus_sizes)
        return PreparedPairs(tokenizers, store, made_up, held_out, evidence, lexicon)

    @property
    def _tags(self) -> TagSet:
        return source_tags(self._settings, self._corpora)

    def _make(self, folder: Path, origin: TokenizerOrigin, threads: int) -> Written:
        settings, selection = self._settings, Selection(self._settings)
        is_pretrained = bool(origin.fixed and origin.fixed.source.is_of_pretrained_translator)
        pairs = (pair for corpus in self._corpora for pair in selection.pairs(corpus))
        found = survey(pairs, settings, self._tags, is_model_slow=is_pretrained)
        if not found.sample:
            raise selection.nothing_left()
        contents, protections = self._examine(found.sample)
        if is_pretrained:
            protections = [name for name in protections if name not in NEED_STAND_INS]  # It gains no markers to learn.
        augmentations: list[Augmentation] = []
        augmented: Pairs = []
        if settings.augment.stand_ins is not False:
            augmentations, augmented = choose_augmentations(found.sample, found.pairs, protections, self._tags)
        made_up = self._make_up(found, origin)
        tokenizers = self._tokenizers(found, augmentations, augmented, made_up, origin)

        encoder = _Encoder(tokenizers, settings, self._tags, found.held_out, augmentations, threads)
        batches = (batch for corpus in self._corpora for batch in encoder.batches(corpus))
        last = encoder.batch_of(made_up)
        names = [path.name for path in write_store(folder, chain(batches, [last]))]
        encoder.report()
        if len(last):
            log.info("%s examples are made up, by new letters in the part that both sides share.", f"{len(last):,}")
        if encoder.held_out:
            for name, lines in zip(HELD_OUT_PAIRS, zip(*encoder.held_out, strict=True), strict=True):
                contents[name] = "".join(f"{line}\n" for line in lines).encode()
        for name, content in contents.items():
            files.write_bytes(folder / name, content)
        return Written(tokenizers, encoder.corpus_sizes, [*names, *contents], len(last))

    def _make_up(self, found: Survey, origin: TokenizerOrigin) -> Pairs:
        """Return the made-up examples, if the pairs are a word list. None has the source of a held-out pair."""
        settings, fixed = self._settings, origin.fixed
        if settings.augment.made_up == 0:
            return []
        is_spelt = choosing.are_spelt_words(found.sample, None if fixed or origin.operations else settings.tokenizer)
        is_suited = is_spelt and (not fixed or fixed.source.splits_into_characters)
        made_up = make_up(found.sample, self._tags) if is_suited else []
        if settings.augment.made_up and not made_up:
            log.warning(
                "data.augment.made_up has no effect: it needs a list of at least 20 words, read as letters, "
                "whose targets share a stem with their sources."
            )
        held_out = {unicodedata.normalize("NFD", key) for key in found.held_out}
        return [pair for pair in made_up if self._tags.strip(pair[0]) not in held_out]

    def _examine(self, sample: Sequence[tuple[str, str]]) -> tuple[dict[str, bytes], Sequence[Protection]]:
        """Return the files that say what the sample shows of real text, and the protections that are to be taught."""
        setting, tags = self._settings.protections, self._tags
        if setting == "none":
            return {}, ()
        evidence, lexicon = examine([(tags.strip(source), target) for source, target in sample])
        for name, pairs in by_language(sample, languages_among(tags.prefixes)).items():
            if name:
                evidence.by_language[name], _ = examine([(tags.strip(source), target) for source, target in pairs])
        contents = {_EVIDENCE: evidence.model_dump_json(indent=2).encode()}
        if lexicon:
            contents[_LEXICON] = lexicon.to_bytes()
        choices = (
            choose_protections(one, setting, None, bool(lexicon)) for one in evidence.by_language.values() or [evidence]
        )
        return contents, [name for choice in choices for name in choice.on]

    def _tokenizers(
        self,
        found: Survey,
        augmentations: Sequence[Augmentation],
        augmented: Pairs,
        made_up: Pairs,
        origin: TokenizerOrigin,
    ) -> Tokenizers:
        settings, sample = self._settings, [*found.sample, *augmented, *made_up]
        read_all: PairReader = partial(self._training_pairs, found.held_out, augmentations, made_up)
        if found.sample_is_whole:
            read_all = sample.__iter__  # the files need not be read again
        tokenizers = origin.fixed or train_tokenizers(
            settings, self._tags, sample, found.pairs, origin.operations, read_all
        )
        return tokenizers.extended(read_all, self._tags) if origin.extend else tokenizers

    def _training_pairs(
        self, held_out_keys: Container[str], augmentations: Sequence[Augmentation], made_up: Pairs
    ) -> Iterator[tuple[str, str]]:
        """Read every pair that is not held out, each followed by its augmented copies."""
        selection, tags = Selection(self._settings), self._tags
        yield from made_up
        for corpus in self._corpora:
            for source, target, _, _ in selection.pairs(corpus):
                if tags.strip(source) not in held_out_keys:
                    yield source, target
                    for augmentation in augmentations:
                        yield from augmentation.augment([(source, target)])


def read_held_out(folder: Path) -> list[tuple[str, str]]:
    """Return the held-out pairs in a run's data folder, if there are any."""
    paths = [folder / name for name in HELD_OUT_PAIRS]
    if not all(path.is_file() for path in paths):
        return []
    sources, targets = (path.read_bytes().decode().split("\n")[:-1] for path in paths)
    return list(zip(sources, targets, strict=True))


def train_tokenizers(
    settings: DataSettings,
    tags: TagSet,
    sample: Sequence[tuple[str, str]],
    pairs: int,
    operations: float | None,
    corpus: PairReader | None = None,
) -> Tokenizers:
    """Train tokenizers on a `sample` of a corpus of so many `pairs`.

    If `operations` is given, their type and size are chosen for a run of that size. Words and characters are counted
    over the whole `corpus`, if that is given.
    """
    wanted = choosing.for_pairs(sample, pairs, operations) if operations else settings.tokenizer
    sources, targets = zip(*sample, strict=True)
    return Tokenizers.train(wanted, sources, targets, tags, corpus)


class _Encoder:
    """The second pass: tokenises and augments the pairs that training will use, and counts them."""

    def __init__(
        self,
        tokenizers: Tokenizers,
        settings: DataSettings,
        tags: TagSet,
        held_out: dict[str, tuple[str, str]],
        augmentations: Sequence[Augmentation],
        threads: int,
    ) -> None:
        self._tokenizers, self._threads = tokenizers, threads
        self._markers = markers_of(tokenizers.source, tokenizers.target)
        self._augmented_pairs = dict.fromkeys(augmentations, 0)
        self._selection, self._tags = Selection(settings), tags
        self._held_out_keys = set(held_out)
        self._held_out_targets = {target for _, target in held_out.values()}
        self.held_out = dict.fromkeys(held_out.values())  # an ordered set
        self._held_out_sources = {source for source, _ in self.held_out}
        self.corpus_sizes: list[int] = []
        self._unknown_tokens = 0

    def batches(self, corpus: Corpus) -> Iterator[Batch]:
        """Yield the corpus as token ids, a few thousand pairs at a time."""
        self.corpus_sizes.append(0)
        pairs = (pair for pair in self._selection.pairs(corpus) if not self._hold_out(pair))
        while chunk := list(islice(pairs, _CHUNK_PAIRS)):
            batch = self._encode(chunk)
            self.corpus_sizes[-1] += len(batch)
            self._unknown_tokens += int(np.sum(batch.source.ids == self._tokenizers.source.unknown))
            self._unknown_tokens += int(np.sum(batch.target.ids == self._tokenizers.target.unknown))
            yield batch

    def batch_of(self, pairs: Pairs) -> Batch:
        """Return made-up pairs as token ids, without those that have a token which the vocabulary lacks."""
        source, target = self._tokenizers.source, self._tokenizers.target
        encoded = zip(
            source.encode([pair[0] for pair in pairs]), target.encode([pair[1] for pair in pairs]), strict=True
        )
        kept = [pair for pair in encoded if source.unknown not in pair[0] and target.unknown not in pair[1]]
        return Batch(PackedSequences.of([pair[0] for pair in kept]), PackedSequences.of([pair[1] for pair in kept]))

    def report(self) -> None:
        """Log what was skipped and what was added. Raise InputError if no pair is left."""
        self._selection.report(sum(self.corpus_sizes) - sum(self._augmented_pairs.values()))
        for augmentation, count in self._augmented_pairs.items():
            if count:
                log.info("%s pairs %s.", f"{count:,}", augmentation.description)
        warn_of_unknown(self._unknown_tokens)

    def _encode(self, pairs: Sequence[Pair]) -> Batch:
        """Return the pairs that are not too long, followed by their augmented copies."""
        encode_sources, encode_targets = self._tokenizers.source.encode, self._tokenizers.target.encode
        sources = encode_sources([pair.source for pair in pairs], self._threads)
        targets = encode_targets([pair.target for pair in pairs], self._threads)
        kept = [i for i, pair in enumerate(pairs) if self._selection.fits(pair, sources[i], targets[i])]
        sources, targets = [sources[i] for i in kept], [targets[i] for i in kept]
        for augmentation in self._augmented_pairs:
            augmented = augmentation.augment(((pairs[i].source, pairs[i].target) for i in kept), self._markers)
            sources += encode_sources([source for source, _ in augmented])
            targets += encode_targets([target for _, target in augmented])
            self._augmented_pairs[augmentation] += len(augmented)
        return Batch(PackedSequences.of(sources), PackedSequences.of(targets))

    def _hold_out(self, pair: Pair) -> bool:
        """Tell whether the pair has to stay out of training, and add it to the held-out slice if it belongs there.

        The slice has all the inflected forms of a held-out lemma, but only one translation of a held-out sentence into
        each language. A synthetic pair is never validated on, and stays out of training if it would give away a
        held-out target.
        """
        has_held_out_key = self._tags.strip(pair.source) in self._held_out_keys
        if self._tags.has_prefix(pair.source, SYNTHETIC):
            return has_held_out_key or pair.target in self._held_out_targets
        if has_held_out_key and (self._tags.features or pair.source not in self._held_out_sources):
            self._held_out_sources.add(pair.source)
            self.held_out[pair.source, pair.target] = None
        return has_held_out_key
