"""What can be wrong with a translation: a code for programs, and a description for the log."""

import enum


class WarningCode(enum.StrEnum):
    """The values are public. They are in `Result.warnings` and in the output of `s2s test --format jsonl`."""

    UNTRANSLATED = "untranslated"
    IN_PARTS = "in_parts"
    TERM_MISSING = "term_missing"
    MEMORY_MISMATCH = "memory_mismatch"
    LONG_SOURCE = "long_source"
    TRUNCATED = "truncated"
    UNKNOWN_TOKEN = "unknown_token"
    UNKNOWN_WORD = "unknown_word"
    NO_FEATURES = "no_features"
    NUMBER_CHANGED = "number_changed"
    SPAN_LOST = "span_lost"
    REPETITION = "repetition"
    ODD_LENGTH = "odd_length"


# Much ordinary text has these, so they are logged as information, which a program does not show unless it asks to.
COMMON = frozenset({WarningCode.UNKNOWN_WORD, WarningCode.REPETITION, WarningCode.ODD_LENGTH})

# Each description completes a sentence that begins like "3 of 20 lines" or "3 of 20 entries".
DESCRIPTIONS = {
    WarningCode.UNTRANSLATED: "stay untranslated, since their placeholders could not be kept",
    WarningCode.IN_PARTS: "were translated in parts between their placeholders, so check their word order",
    WarningCode.TERM_MISSING: "lack a term of the glossary, which the model cannot write there",
    WarningCode.MEMORY_MISMATCH: "have matches in the memory that were not used, since their placeholders differ",
    WarningCode.LONG_SOURCE: "were translated in pieces, since they are far longer than any in training",
    WarningCode.TRUNCATED: "hit the cap on an output's length (--max-length sets it)",
    WarningCode.UNKNOWN_TOKEN: "hold a character, word or feature that the model has never seen",
    WarningCode.UNKNOWN_WORD: "hold a word that the model has never seen",
    WarningCode.NO_FEATURES: "have no features (put them after a tab, or name a table's columns with --columns)",
    WarningCode.NUMBER_CHANGED: "lack a number of their source, or have another",
    WarningCode.SPAN_LOST: "lack an address, identifier, emoji or name of their source",
    WarningCode.REPETITION: "repeat words that their source does not",
    WarningCode.ODD_LENGTH: "are much shorter or longer than their source would suggest",
}
