"""Deciding whether the scores of several runs can be compared, from the content of their validation text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations


@dataclass(frozen=True)
class ValidationSet:
    """What a run has recorded about its validation text. Any field may be empty. Texts and files are SHA-256 hashes."""

    text: str | None  # The text is hashed as it was scored. Release 0.1.0 did not record this.
    given_files: tuple[str, ...]
    held_out_files: tuple[str, ...]
    held_out_from: tuple[str, ...]  # the training files, if no validation files were given
    reading: tuple[str | None, ...]  # the settings that decide which text is taken from those files
    decisive_settings: tuple[str | None, ...]  # the settings that change the scored text, whatever the files hold
    sentences: int | None
    target_tokens: float | None

    def is_same_text(self, other: "ValidationSet") -> bool | None:
        """Tell whether both runs were validated on the same text. Return None if they have not recorded enough."""
        if self.text and other.text:
            return self.text == other.text
        for own, others in zip(self.decisive_settings, other.decisive_settings, strict=True):
            if own and others and own != others:
                return False
        if self.sentences and other.sentences and self.sentences != other.sentences:
            return False
        if self.held_out_files and other.held_out_files:
            return self.held_out_files == other.held_out_files
        if self.given_files and other.given_files:
            if self.given_files != other.given_files:
                return False
        elif not self.held_out_from or self.held_out_from != other.held_out_from:
            return None
        return True if self.reading == other.reading else None


def verdict(runs: Mapping[str, ValidationSet | None]) -> str:
    """Say in one line whether the scores of these runs are comparable. Return "" if fewer than two have scores."""
    sets = {name: validation for name, validation in runs.items() if validation}
    if len(sets) < 2:
        return ""
    groups: list[list[str]] = []  # The runs of a group are known to have the same text.
    for name, validation in sets.items():
        same = next((group for group in groups if any(validation.is_same_text(sets[one]) for one in group)), None)
        if same:
            same.append(name)
        else:
            groups.append([name])
    if len(groups) == 1:
        who = "the runs" if len(sets) == len(runs) else "the runs that have scores"
        return _verdict_on_one_text(who, list(sets.values()))

    def differ(first: list[str], second: list[str]) -> bool:
        return any(sets[one].is_same_text(sets[other]) is False for one in first for other in second)

    undecided = [pair for pair in combinations(groups, 2) if not differ(*pair)]
    unknown = [group for group in groups if any(group in pair for pair in undecided)]
    alike = "".join(f" {_listed(group)} share one." for group in groups if len(group) > 1)
    if not unknown:
        return f"Scores are not comparable: the runs were validated on {len(groups)} different texts.{alike}"
    if len(undecided) == len(groups) * (len(groups) - 1) // 2:
        return f"Whether scores are comparable is unknown: nothing tells if the runs had one validation text.{alike}"
    names = _listed([name for group in unknown for name in group])
    return (
        f"Scores are not comparable: some runs were validated on different texts.{alike} "
        f"Whether {names} had one text is unknown."
    )


def _verdict_on_one_text(who: str, sets: Sequence[ValidationSet]) -> str:
    """Judge runs that share a text. A loss is a mean over tokens, so it compares only if their counts are equal."""
    counts = {validation.target_tokens for validation in sets}
    if len(counts - {None}) > 1:
        if any(validation.sentences for validation in sets):
            return (
                f"Scores are comparable, except for the loss: {who} were validated on the same text, "
                "but their tokenizers differ."
            )
        return f"Scores are not comparable: {who} were validated on the same text, but their tokenizers differ."
    caveat = " The loss is comparable only if their tokenizers are the same too." if None in counts else ""
    return f"Scores are comparable: {who} were validated on the same text.{caveat}"


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"
