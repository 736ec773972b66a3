"""The training data of a translation run, and what its model is to know of that text."""

import functools
import logging
import math
from pathlib import Path

import numpy as np

from seq2seq.config import sizing
from seq2seq.config.settings import DataSettings, Settings
from seq2seq.data.batch_sampler import BatchSampler
from seq2seq.data.candidates import CandidateSampler
from seq2seq.data.corpus import Pairs
from seq2seq.data.evidence import Evidence, choose_protections
from seq2seq.data.multilingual import (
    balancing_weights,
    by_language,
    check_tags_differ,
    tag_corpora,
    warn_of_unnamed_language,
)
from seq2seq.data.prepare import PairPreparation
from seq2seq.data.prepared import TokenizerOrigin
from seq2seq.data.tokenizers.markers import markers_of
from seq2seq.data.word_alignment import TokenTranslations, token_translations
from seq2seq.errors import InputError
from seq2seq.inference.evaluation_files import read_test_pairs
from seq2seq.inference.options import SPARE_TOKENS
from seq2seq.nn.network import Network
from seq2seq.storage.loaded_model import LanguageProfile, LoadedModel, TextProfile
from seq2seq.storage.shortlist import Shortlist
from seq2seq.tasks.base import Corpora, EvaluatorFactory, TrainingData, TrainingSampler
from seq2seq.tasks.translation_evaluator import TranslationEvaluator
from seq2seq.tasks.translation_shortlist import make_shortlist
from seq2seq.text.special_tokens import LETTER_MARKERS

log = logging.getLogger(__name__)

_MAX_WORD_LENGTH = 32  # A corpus is a word list if its sources have at most so many characters on average.
_PROFILED_PAIRS = 100_000


class TranslationData(TrainingData):
    def __init__(
        self, settings: DataSettings, corpora: Corpora, folder: Path, origin: TokenizerOrigin, threads: int
    ) -> None:
        self._settings, self._reading = settings, corpora.reading
        self._languages = _target_languages(corpora, origin)
        self._valid = read_valid(corpora, settings)  # first, so that a mistake in it shows before the long pass
        prepared = PairPreparation(corpora.train, settings).open(folder, origin, threads)
        if settings.valid is None and prepared.held_out:
            self._valid = by_language(prepared.held_out, self._languages)
            log.info("Validating on %d pairs that are held out of training, in %s.", len(prepared.held_out), folder)

        self._translations: TokenTranslations | None = None
        self._store = store = prepared.store
        self._evidence, self._lexicon, self._has_made_up = prepared.evidence, prepared.lexicon, bool(prepared.made_up)
        self.tokenizers = prepared.tokenizers
        check_tags_differ(self._languages, self.tokenizers.source)
        self.start_token = self.tokenizers.target.start

        pairs = len(store) - prepared.made_up
        source_tokens, target_tokens = (side.tokens_before(pairs) for side in (store.source, store.target))
        log.info("Data: %s pairs, %s target tokens.", f"{pairs:,}", f"{target_tokens:,}")
        self._weights, drawn_per_pair = self._corpus_weights(corpora, pairs, prepared.made_up)
        self.statistics = sizing.CorpusStatistics(
            examples=pairs,
            source_tokens=source_tokens,
            target_tokens=target_tokens,
            vocab_size=self.tokenizers.target.size,
            word_list=self.tokenizers.source.splits_into_characters and source_tokens <= _MAX_WORD_LENGTH * pairs,
            has_joint_subwords=self.tokenizers.types() in ({"joint": "bpe"}, {"joint": "unigram"}),
            made_up_per_example=drawn_per_pair,
            for_pretrained_translator=self.tokenizers.source.is_of_pretrained_translator,
        )

    def _corpus_weights(self, corpora: Corpora, pairs: int, made_up: int) -> tuple[list[float], float]:
        """Return the weight of each corpus of the store, and how many made-up examples an epoch has for a real one."""
        sizes = self._store.corpus_sizes[: len(corpora.train)]
        balance = balancing_weights(corpora.train, sizes)
        for corpus, weight in zip(corpora.train, balance, strict=True):
            if weight >= 1.1:
                log.info("%s is drawn %.3g times an epoch, since its languages have fewer pairs.", corpus.name, weight)
        weights = [where.weight * weight for where, weight in zip(self._settings.train, balance, strict=True)]
        if not made_up:
            return weights, 0.0
        ratio = self._settings.augment.made_up or sizing.made_up_per_example(pairs)
        return [*weights, ratio * float(np.dot(weights, sizes)) / made_up], ratio

    def model_of(self, network: Network, parent: LoadedModel | None) -> LoadedModel:
        profile, lexicon = self._text_profile(parent.text if parent else None), self._lexicon
        if parent and self._evidence:  # Nobody knows what a parent with no lexicon has seen, so its child has none.
            lexicon = parent.lexicon.merged(lexicon) if parent.lexicon and lexicon else parent.lexicon
        facts = {**dict(self._language_profile(None, parent, bool(lexicon))), "has_lexicon": lexicon is not None}
        facts["target_langs"] = {name: self._language_profile(name, parent, bool(lexicon)) for name in self._languages}
        return LoadedModel(network, self.tokenizers, profile.model_copy(update=facts), lexicon=lexicon)

    def _language_profile(self, name: str | None, parent: LoadedModel | None, has_lexicon: bool) -> LanguageProfile:
        """Return what the corpus shows of one target language, or with no `name`, of all its pairs."""
        inherited = parent.text.target_langs.get(name or "", parent.text) if parent else LanguageProfile()
        evidence: Evidence | None = self._evidence
        if evidence is None:
            return LanguageProfile()
        if name and name not in evidence.by_language:  # Only the parent has seen it.
            return LanguageProfile(protections=inherited.protections, character_ratio=inherited.character_ratio)
        evidence = evidence.by_language[name] if name else evidence
        ratio = evidence.character_ratio
        if parent and parent.lexicon and not evidence.are_sentences:  # A list of terms says little about sentences.
            ratio = inherited.character_ratio or ratio
        choice = choose_protections(evidence, self._settings.protections, inherited.protections, has_lexicon)
        if name or not self._languages:
            log.info("%s%s", f"Into {name}: " if name else "", choice.account)
        return LanguageProfile(protections=choice.on, character_ratio=ratio)

    def _text_profile(self, parent: TextProfile | None) -> TextProfile:
        store, reading, pairs = self._store, self._reading, self.statistics.examples
        sample = np.arange(0, pairs, pairs // _PROFILED_PAIRS + 1)
        source_lengths = store.source.lengths(sample) - 1  # without EOS
        target_lengths = store.target.lengths(sample) - 1
        # 99.9% of the training targets are within this ratio of their sources. The rest are taken for noise.
        ratios = (target_lengths - SPARE_TOKENS / 2) / np.maximum(source_lengths, 1)
        ratio = float(np.quantile(ratios, 0.999, method="higher"))
        has_markers = set(LETTER_MARKERS) <= set(markers_of(self.tokenizers.source, self.tokenizers.target))
        # A pretrained model's languages hold unless the corpus names others. Ours is often a start for a related one.
        inherited = parent if parent and self.tokenizers.source.is_of_pretrained_translator else TextProfile()
        return TextProfile(
            lowercase=self._settings.lowercase,
            source_lang=reading.source_lang or inherited.source_lang,
            target_lang=None if self._languages else reading.target_lang or inherited.target_lang,
            columns=reading.columns if reading.has_features else None,
            longest_source=max(int(source_lengths.max()), parent.longest_source if parent else 1),
            length_ratio=min(10_000, max(round(ratio, 2), parent.length_ratio if parent else 2.0)),
            copies_letters=has_markers and (self._has_made_up or bool(parent and parent.copies_letters)),
        )

    def translations(self, settings: Settings) -> TokenTranslations:
        if self._translations is None:
            stride = math.ceil(self.statistics.target_tokens / sizing.aligned_tokens(settings.train))
            sample = self._store.batch(np.arange(0, self.statistics.examples, stride))
            self._translations = token_translations(sample, self.tokenizers.target.size)
        return self._translations

    def shortlist(self, best: LoadedModel, trained_tokens: int) -> Shortlist | None:
        return make_shortlist(best, self._store, self._valid, trained_tokens)

    def sampler(self, settings: Settings, loaded: LoadedModel) -> TrainingSampler:
        candidates, train = None, settings.train
        penalise_unseen = train.lexical_start and not train.init_from
        if train.sampled_softmax or penalise_unseen:  # The penalty holds for a whole softmax too.
            counts = self._store.target_counts(self.tokenizers.target.size, self._weights)
            drawn = train.sampled_softmax or math.inf
            _, first_new = loaded.text.original_tokens or (None, None)
            candidates = CandidateSampler(counts, self.translations(settings), drawn, penalise_unseen, first_new)
        return BatchSampler(
            self._store,
            self._weights,
            settings.seed,
            settings.data.shuffle_block,
            tokens=settings.train.batch_tokens,
            sentences=settings.train.batch_sentences,
            candidates=candidates,
        )

    def evaluator_factory(self, samples_folder: Path) -> EvaluatorFactory:
        return functools.partial(TranslationEvaluator, self._valid, self._settings.max_length)


def read_valid(corpora: Corpora, settings: DataSettings) -> dict[str | None, Pairs]:
    """Return the pairs of data.valid by target language, or under None if the model has only one."""
    by_name: dict[str | None, Pairs] = {}
    for name in dict.fromkeys(corpus.language for corpus in corpora.valid):
        own = [corpus for corpus in corpora.valid if corpus.language == name]
        by_name[name] = list(zip(*read_test_pairs(own, settings.lowercase), strict=True))
    return by_name


def _target_languages(corpora: Corpora, origin: TokenizerOrigin) -> list[str]:
    """Return the languages of a multilingual model, which keeps those of its parent."""
    known = origin.target_langs
    names = tag_corpora(corpora.train, corpora.valid, known)
    warn_of_unnamed_language(corpora.train)
    if origin.fixed and not origin.extend and (new := [name for name in names if name not in known]):
        raise InputError(
            f"The model in train.init_from has no tag for the target language {new[0]}. "
            "Set train.extend_vocabulary to true, which adds it."
        )
    return names
