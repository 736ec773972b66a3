"""Match the languages that a catalogue translates from and into with those that the user asked for."""

from collections.abc import Collection

from seq2seq.config.settings import ReadingSettings
from seq2seq.data import languages
from seq2seq.errors import InputError

Direction = tuple[str | None, str | None]  # None where the file does not say


def is_reversed(direction: Direction, settings: ReadingSettings) -> bool | None:
    """Tell whether to read the catalogue from its target to its source. Return None if it is of other languages."""
    asked = settings.source_lang, settings.target_lang
    fits = {}
    for reverse in (False, True):
        known = [(a, b) for a, b in zip(asked, direction[::-1] if reverse else direction, strict=True) if a and b]
        if all(languages.language(a) == languages.language(b) for a, b in known):
            fits[reverse] = sum(1 + (languages.canonical(a) == languages.canonical(b)) for a, b in known)
    # A PO file does not name its source. It is not reversed merely because that might be the language asked for.
    if not fits.get(True):
        fits.pop(True, None)
    return max(fits, key=fits.__getitem__, default=None)


def missing(directions: Collection[Direction], settings: ReadingSettings, where: object) -> Exception:
    """Return the error for a file or folder that has none of the languages asked for."""
    found = languages.listed({f"{source or 'its source'} to {target}" for source, target in directions})
    asked = " to ".join(tag or "any language" for tag in (settings.source_lang, settings.target_lang))
    return languages.MissingLanguageError(f"{where} does not translate {asked}. It has: {found}.")


def select(directions: Collection[Direction], settings: ReadingSettings, where: object) -> set[Direction]:
    """Return the directions that are of one pair of languages, together with those that name no language.

    The directions must already be turned the way that they will be read.
    """
    chosen = set(directions)
    # A PO file does not name the language of its msgids. If one is read backwards and another forwards, the msgids
    # would have to be in both languages. When the source is English there is an explanation: the backwards file is
    # en.po, the catalogue of the original language, or an XLIFF template, and it is not wanted.
    backwards = {(source, target) for source, target in chosen if source and not target}
    if backwards and any(target and not source for source, target in chosen):
        if any(languages.language(settings.source_lang or source) != "en" for source, _ in backwards):
            raise InputError(f"{where} has catalogues into both languages, but none from one into the other.")
        chosen -= backwards
    for side, asked in enumerate((settings.source_lang, settings.target_lang)):
        tags = {tag for direction in chosen if (tag := direction[side])}
        if len({languages.generic(tag) for tag in tags}) > 1:
            if not asked:
                raise languages.undecided({tag for direction in directions for tag in direction if tag}, where)
            wanted = {languages.generic(tag) for tag in languages.find_all(asked, tags, where)}
            chosen = {one for one in chosen if not (tag := one[side]) or languages.generic(tag) in wanted}
    return chosen
