"""Several languages in one model: the tag that names a pair's target language, and each language's share of training.

This follows Johnson et al. (2017) for the tags, and Arivazhagan et al. (2019) for sampling with a temperature.
"""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from seq2seq.data import languages
from seq2seq.data.corpus import Corpus, Pairs
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import InputError
from seq2seq.text.special_tokens import TagSet, language_tag

log = logging.getLogger(__name__)

_TEMPERATURE = 2  # A pair of languages is drawn in proportion to this root of its size.
_MAX_WEIGHT = 10  # A few pairs that were drawn more often would only be learnt by heart.


def tag_corpora(train: Sequence[Corpus], valid: Sequence[Corpus], known: Collection[str] = ()) -> list[str]:
    """If the model is multilingual, give each corpus its `language`. Return the model's languages, or else none.

    It is so if the corpora have several target languages, or if it is to keep the `known` ones of an earlier model.
    """
    names = {languages.model_name(tag) for corpus in train if (tag := corpus.settings.target_lang)}
    if len(names) < 2 and not known:
        return []
    names.update(known)
    for corpus in (*train, *valid):
        if not (tag := corpus.settings.target_lang):
            raise InputError(
                f"The model translates into several languages ({languages.listed(names)}), so each corpus has to name "
                f"its own. Give {corpus.name} a target_lang."
            )
        if languages.model_name(tag) not in names:
            raise InputError(
                f"{corpus.name} in data.valid has the target_lang {tag}, but data.train has {languages.listed(names)}."
            )
        corpus.language = languages.model_name(tag)
    return sorted(names)


def warn_of_unnamed_language(train: Sequence[Corpus]) -> None:
    """Warn if only some corpora name their target language, since a forgotten name would mix two languages."""
    named = next((tag for corpus in train if (tag := corpus.settings.target_lang)), None)
    for corpus in train:
        if named and not corpus.settings.target_lang:
            log.warning(
                "%s has no target_lang, so its targets are taken to be in %s too. If they are not, give it one.",
                *(corpus.name, named),
            )


def by_language(pairs: Iterable[tuple[str, str]], names: Sequence[str]) -> dict[str | None, Pairs]:
    """Sort tagged pairs by language, and take those tags off. If the model has no `names`, all are under None."""
    if not names:
        return {None: listed} if (listed := list(pairs)) else {}
    tags = TagSet(tuple(map(language_tag, names)))
    groups: dict[str | None, Pairs] = {name: [] for name in names}
    for source, target in pairs:
        ((tag,), _), text = tags.split(source)
        groups[names[tags.prefixes.index(tag)]].append((text, target))
    return {name: group for name, group in groups.items() if group}


def balancing_weights(corpora: Sequence[Corpus], sizes: Sequence[int]) -> list[float]:
    """Return for each corpus how often an epoch draws its pairs, so that a large language does not drown a small one.

    It is 1 for the corpora of the largest pair of languages.
    """
    sources = _names([corpus.settings.source_lang for corpus in corpora])
    directions = list(zip(sources, _names([corpus.settings.target_lang for corpus in corpora]), strict=True))
    totals: Counter[tuple[str | None, str | None]] = Counter()
    for direction, size in zip(directions, sizes, strict=True):
        totals[direction] += size
    ratios = (max(totals.values()) / max(totals[direction], 1) for direction in directions)
    return [min(round(ratio ** (1 - 1 / _TEMPERATURE), 2), _MAX_WEIGHT) for ratio in ratios]


def _names(tags: Sequence[str | None]) -> list[str | None]:
    """Return each corpus's language on one side. A corpus that names none counts as one of the first that is named."""
    first = next(filter(None, tags), None)
    return [languages.model_name(tag or first) if first else None for tag in tags]


def check_tags_differ(names: Sequence[str], source: Tokenizer) -> None:
    """Raise InputError if a tokenizer that was not trained on this corpus cannot tell the languages apart."""
    if len(set(map(tuple, source.encode([language_tag(name) for name in names])))) < len(names):
        raise InputError(
            f"The vocabulary in data.tokenizer.path cannot tell the target languages apart. Add the tokens "
            f"{' '.join(map(language_tag, names))} to it, or remove that setting."
        )
