"""Data augmentation: extra training pairs that are made from the corpus's own.

An augmentation decides from a sample of the corpus whether it applies. Its pairs are then seen by the tokenizer's
training too, and are stored after the pairs that they were made from. None is made from a held-out pair.
"""

from collections.abc import Iterable, Sequence

from seq2seq.text.placeholders import Placeholders
from seq2seq.text.special_tokens import MARKERS

_MIN_PAIRS = 10


class PlaceholderMasking:
    """Repeats each pair that has placeholders, such as `%s`, with markers in their place.

    The model thus learns to copy markers, which is how placeholders are protected when it translates.
    """

    def __init__(self, markers: Sequence[str] = MARKERS) -> None:
        self._placeholders, self._markers = Placeholders(), markers

    def augment(self, pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        """Return a masked copy of each pair that has the same placeholders on both sides."""
        masked = (self._placeholders.mask_pair(source, target, self._markers) for source, target in pairs)
        return [pair for pair in masked if pair]

    def augment_sample(self, sample: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
        """Return what `augment` does, or nothing if that is too little to learn from: under 10 pairs, or under 0.1%."""
        augmented = self.augment(sample)
        return augmented if len(augmented) >= max(_MIN_PAIRS, len(sample) / 1000) else []
