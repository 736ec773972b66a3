"""Which pairs training uses, and the account of those that it does not."""

import logging
from collections.abc import Iterator, Sized

from seq2seq.config.settings import DataSettings
from seq2seq.data.corpus import Corpus, Pair, Skips
from seq2seq.errors import InputError

log = logging.getLogger(__name__)

# Why a pair is skipped, and what to look at if too many are.
REASONS = {
    "empty": ("with an empty side", "check the files, and data.columns"),
    "too_long": ("with a side longer than data.max_length", "raise data.max_length"),
}


class Selection:
    """One pass over the corpora."""

    def __init__(self, settings: DataSettings) -> None:
        self._settings = settings
        self.skips = Skips()

    def pairs(self, corpus: Corpus) -> Iterator[Pair]:
        """Those that pass the checks that need no tokenizer."""
        for pair in corpus.pairs(self.skips, self._settings.lowercase):
            if pair.source and pair.target:
                yield pair
            else:
                self.skips.add("empty", pair.file, pair.line)

    def fits(self, pair: Pair, source_ids: Sized, target_ids: Sized) -> bool:
        fits = max(len(source_ids), len(target_ids)) - 1 <= self._settings.max_length  # the end mark is free
        if not fits:
            self.skips.add("too_long", pair.file, pair.line)
        return fits

    def report(self, kept: int) -> None:
        if not kept:
            raise self.nothing_left()
        for reason in self.skips.counts:
            log.info("Skipped %s.", self._account(reason))
        if self.skips.counts.total() > kept:
            total = kept + self.skips.counts.total()
            log.warning("MOST OF THE CORPUS IS SKIPPED: %d of %d pairs are left; %s.", kept, total, self._remedy())

    def nothing_left(self) -> InputError:
        if not self.skips.counts:
            return InputError("data.train holds no pairs: its files are empty.")
        accounts = "; ".join(map(self._account, self.skips.counts))
        return InputError(f"No pair in data.train is usable: {accounts}. To fix this, {self._remedy()}.")

    def _account(self, reason: str) -> str:
        count = self.skips.counts[reason]
        return f"{count} pair{'s' * (count != 1)} {REASONS[reason][0]} ({self.skips.where(reason)})"

    def _remedy(self) -> str:
        return REASONS[self.skips.counts.most_common(1)[0][0]][1]
