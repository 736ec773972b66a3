"""Filter the training pairs, and report on those that are left out."""

import logging
from collections.abc import Iterable, Iterator, Sized

from seq2seq.config.settings import DataSettings
from seq2seq.data.corpus import Corpus, Pair, Skips
from seq2seq.data.readers.base import FUZZY, MISSING, UNTRANSLATED
from seq2seq.errors import InputError
from seq2seq.text.special_tokens import SYNTHETIC, TagSet, language_tag

log = logging.getLogger(__name__)

TOO_LONG = "too_long"

# For each reason to skip a pair: how messages describe it, and the remedy if too many are skipped.
_REASONS = {
    "empty": ("with an empty side", "check the files, and data.columns"),
    MISSING: ("with a missing value, such as NA or #N/A", "fill in those cells, or check data.columns"),
    TOO_LONG: ("with a side longer than data.max_length", "raise data.max_length"),
    "length_ratio": ("past data.max_length_ratio", "raise data.max_length_ratio"),
    "duplicate": ("that repeat an earlier one", "check the files, or unset data.drop_duplicates"),
    UNTRANSLATED: ("with no translation in these languages", "give a file with translations in these languages"),
    FUZZY: ("marked fuzzy or for review", "review them, and remove the marks"),
}
NOT_PAIRS = (UNTRANSLATED, FUZZY)  # usual in a catalogue, and no cause for alarm


def source_tags(settings: DataSettings, corpora: Iterable[Corpus] = ()) -> TagSet:
    """Return the tags that the sources from `Selection.pairs` may have."""
    names = sorted({corpus.language for corpus in corpora if corpus.language})
    return TagSet(prefixes=(SYNTHETIC, *map(language_tag, names)), features=settings.has_features)


class Selection:
    """Filters one pass over the corpora, and counts what it skips. Each pass needs a new one."""

    def __init__(self, settings: DataSettings) -> None:
        self._settings = settings
        self._seen: set[int] = set()
        self.skips = Skips()

    def pairs(self, corpus: Corpus) -> Iterator[Pair]:
        """Yield the pairs that pass the checks that need no tokenizer. A source gets its prefix tags here."""
        prefix = (language_tag(corpus.language) if corpus.language else "") + (SYNTHETIC if corpus.synthetic else "")
        ratio, unique = self._settings.max_length_ratio, self._settings.drop_duplicates
        for pair in corpus.training_pairs(self.skips, self._settings.lowercase):
            source, target, file, line = pair
            if not source or not target:
                self.skips.add("empty", file, line)
            elif ratio and (len(source) > ratio * len(target) or len(target) > ratio * len(source)):
                self.skips.add("length_ratio", file, line)
            elif unique and self._is_repeated(hash((corpus.language, source, target))):
                self.skips.add("duplicate", file, line)
            elif prefix:
                yield pair._replace(source=prefix + source)
            else:
                yield pair

    def fits(self, pair: Pair, source_ids: Sized, target_ids: Sized) -> bool:
        """Tell whether both sides are within data.max_length, and count the pair as skipped if not."""
        fits = max(len(source_ids), len(target_ids)) - 1 <= self._settings.max_length  # EOS does not count
        if not fits:
            self.skips.add(TOO_LONG, pair.file, pair.line)
        return fits

    def report(self, kept: int) -> None:
        """Log what was left out, given the number of pairs that were kept. Raise InputError if that is zero."""
        if not kept:
            raise self.nothing_left()
        for reason in self.skips.counts:
            log.info("Left out: %s.", self.account(reason))
        self.warn_if_most_are_lost(kept)

    def warn_if_most_are_lost(self, kept: int) -> None:
        lost = sum(count for reason, count in self.skips.counts.items() if reason not in NOT_PAIRS)
        if lost > kept:
            log.warning(
                "MOST OF THE CORPUS IS SKIPPED: %d of %d pairs are left; %s.", kept, kept + lost, self._remedy()
            )

    def nothing_left(self) -> InputError:
        """Return the error for a corpus that has no usable pair."""
        if not self.skips.counts:
            return InputError("data.train holds no pairs: its files are empty.")
        accounts = "; ".join(map(self.account, self.skips.counts))
        return InputError(f"No pair in data.train is usable: {accounts}. To fix this, {self._remedy()}.")

    def account(self, reason: str) -> str:
        """Return words such as "2 pairs with an empty side (a.tsv, lines 2, 5)"."""
        count = self.skips.counts[reason]
        singular, plural = ("entry", "entries") if reason in NOT_PAIRS else ("pair", "pairs")
        return f"{count:,} {singular if count == 1 else plural} {_REASONS[reason][0]} ({self.skips.where(reason)})"

    def _is_repeated(self, key: int) -> bool:
        repeated = key in self._seen
        self._seen.add(key)
        return repeated

    def _remedy(self) -> str:
        """Return the remedy for the commonest reason. Those in NOT_PAIRS count only if there is no other."""
        counts = self.skips.counts
        return _REASONS[max(counts, key=lambda reason: (reason not in NOT_PAIRS, counts[reason]))][1]
