"""Recognise language tags as people write them, and find the one that the user asked for."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from seq2seq.data.unpacking import content_name
from seq2seq.errors import InputError

# Each code, then other ways to write it: ISO 639-2, Microsoft's three letters, and names as in a table's header.
_LANGUAGES = """
af afr afrikaans; am amh amharic; ar ara arabic العربية; az aze azerbaijani; be bel belarusian;
bg bul bulgarian; bn ben bengali; bs bos bosnian; ca cat catalan català; cs ces cze csy czech čeština;
cy cym wel welsh cymraeg; da dan danish dansk; de deu ger german deutsch allemand alemán;
el ell gre greek ελληνικά; en eng enu english englisch anglais inglés inglese английский 英语 英文 英語;
eo epo esperanto; es spa esp esn spanish español spanisch espagnol; et est estonian;
eu eus baq basque euskara; fa fas per persian farsi; fi fin finnish suomi;
fr fra fre french français französisch francés; ga gle irish; gl glg galician; gu guj gujarati; ha hau hausa;
he heb hebrew עברית; hi hin hindi; hr hrv croatian; hu hun hungarian magyar; hy hye armenian;
id ind indonesian; is isl icelandic; it ita italian italiano italienisch italien; ja jpn japanese 日本語;
ka kat georgian; kk kaz kazakh; km khm khmer; kn kan kannada; ko kor korean 한국어; la lat latin; lo lao;
lt lit lithuanian; lv lav latvian; mk mkd macedonian; ml mal malayalam; mn mon mongolian; mr mar marathi;
ms msa malay; mt mlt maltese; my mya burmese; nb nob bokmål; ne nep nepali; nl nld dut dutch nederlands;
nn nno nynorsk; no nor norwegian norsk; pa pan punjabi; pl pol plk polish polski;
pt por ptb portuguese português; ro ron rum romanian română; ru rus russian русский russisch; si sin sinhala;
sk slk slovak; sl slv slovenian; so som somali; sq sqi albanian; sr srp serbian; sv swe sve swedish svenska;
sw swa swahili; ta tam tamil; te tel telugu; th tha thai; tl tgl tagalog; tr tur trk turkish türkçe;
uk ukr ukrainian українська; ur urd urdu; uz uzb uzbek; vi vie vietnamese; xh xho xhosa; yo yor yoruba;
zh zho chi cmn chs cht chinese mandarin 中文 汉语; zu zul zulu
"""
_CODES = {name: names.split()[0] for names in _LANGUAGES.split(";") for name in names.split()}
_ENGLISH_NAMES = {  # The first name that is no code is the English one.
    names[0]: next((name for name in names if len(name) > 3), names[-1]).title()
    for names in map(str.split, _LANGUAGES.split(";"))
}
_HOME_REGIONS = {"en": "us", "ja": "jp", "ko": "kr", "sv": "se", "da": "dk", "cs": "cz", "uk": "ua", "el": "gr"}


class MissingLanguageError(InputError):
    """A file lacks a language that was asked for. Such a file in a folder is passed over."""


def canonical(tag: str) -> str:
    return tag.strip().casefold().replace("_", "-")


def language(tag: str) -> str:
    """Return the bare language code: `en` for any of en, EN-US, en_GB, eng and English."""
    first = re.split(r"[-@ (]", canonical(tag))[0]
    return _CODES.get(first, first)


def english_name(tag: str) -> str:
    """Return German for de_CH. A language that is not known keeps the name that it was given."""
    return _ENGLISH_NAMES.get(language(tag), tag.strip())


def is_language(name: str) -> bool:
    """Tell whether this is a known code or name, perhaps with a region or a script, as in `pt_BR` or `English (US)`."""
    match = re.fullmatch(r"(\w+)(?:-(?:\w{2}|\d{3}|han[st]|latn|cyrl|arab))*(?: ?\(.+\))?", canonical(name))
    return match is not None and match[1] in _CODES


def by_path(path: Path) -> str | None:
    """Return the language in a path such as de.po, app.de.po, de/app.po or de/LC_MESSAGES/app.po."""
    folder = path.parent.parent if path.parent.name == "LC_MESSAGES" else path.parent
    return next(filter(is_language, (Path(content_name(path)).stem.rpartition(".")[2], folder.name)), None)


def generic(tag: str) -> str:
    """Return the tag without its region, if that is the language's default: de-DE gives de, but de-CH stays."""
    code, rest = language(tag), canonical(tag).partition("-")[2]
    return code if rest in ("", code, _HOME_REGIONS.get(code)) else f"{code}-{rest}"


def model_name(tag: str) -> str:
    """Return what a model calls a language. It is one for de, de_DE and German, but two for Old Norse and Old Irish."""
    first, *qualifiers = re.findall(r"[^-@\s()]+", canonical(tag)) or [canonical(tag)]
    return generic("-".join([_CODES.get(first, first), *qualifiers]))


def bcp_47(name: str) -> str | None:
    """Return the tag that web pages and XLIFF use for a name such as `de`, `pt_BR` or `German`, if there is one."""
    first, *rest = re.split("[-_]", name.strip().removesuffix("-*"))
    tag = "-".join([language(first), *rest])
    return tag if re.fullmatch(r"[a-z]{2,3}(-[A-Za-z0-9]{1,8})*", tag) else None


def is_range(tag: str) -> bool:
    """Tell whether the tag stands for every region and script of a language, as `en-*` does."""
    return canonical(tag).endswith("-*")


def find(asked: str, tags: Collection[str], where: object) -> str:
    """Return the exact tag, or else the only one of that language."""
    found = _matching(asked, tags, where)
    if len(found) > 1:
        raise InputError(f"{where} has several kinds of '{asked}': {listed(found)}. Name one of them.")
    return found[0]


def find_all(asked: str, tags: Collection[str], where: object) -> list[str]:
    """Return the tag that `find` would, or for a range such as `en-*` every tag of that language."""
    found = _matching(asked, tags, where)
    if len(found) > 1 and not is_range(asked):
        raise InputError(
            f"{where} has several kinds of '{asked}': {listed(found)}. "
            f"Name one of them, or '{language(asked)}-*' to take them all."
        )
    return found


def _matching(asked: str, tags: Collection[str], where: object) -> list[str]:
    exact = [tag for tag in tags if canonical(tag) == canonical(asked)]
    similar = exact[:1] or sorted(tag for tag in tags if language(tag) == language(asked))
    if not similar:
        raise MissingLanguageError(f"{where} has no language '{asked}'. It has: {listed(tags)}.")
    return similar


def choose(tags: Collection[str], source: str | None, target: str | None, where: object) -> tuple[str, str]:
    """Return the source's tag and the target's. One that was not asked for is found if only one tag is left for it."""
    sources, targets = _choose(tags, source, target, where, lambda *arguments: [find(*arguments)])
    return sources[0], targets[0]


def choose_all(
    tags: Collection[str], source: str | None, target: str | None, where: object
) -> tuple[list[str], list[str]]:
    """Choose as `choose` does, but give a side all the tags of a range such as `en-*`."""
    return _choose(tags, source, target, where, find_all)


def _choose(
    tags: Collection[str],
    source: str | None,
    target: str | None,
    where: object,
    find_tags: Callable[[str, Collection[str], object], list[str]],
) -> tuple[list[str], list[str]]:
    if len(tags) < 2:
        raise MissingLanguageError(f"{where} has no pairs, since it has only one language: {listed(tags)}.")
    sources, targets = [], []
    if source:
        taken = canonical(target or "") if is_range(source) else None  # as in en-* to en-GB
        sources = find_tags(source, [tag for tag in tags if canonical(tag) != taken], where)
    others = set(tags) - set(sources)
    if target:
        has_other = any(language(target) == language(tag) for tag in others)
        targets = find_tags(target, [tag for tag in tags if tag in others or not has_other], where)
    if len(left := list(others - set(targets))) == 1:
        sources, targets = sources or left, targets or left
    if not sources or not targets or set(sources) & set(targets):
        raise undecided(tags, where)
    return sources, targets


def undecided(tags: Collection[str], where: object) -> InputError:
    """Return the error that asks the user to choose two of these languages."""
    return InputError(
        f"{where} has these languages: {listed(tags)}. "
        "Choose two with --source-lang and --target-lang (data.source_lang and data.target_lang)."
    )


def listed(tags: Collection[str]) -> str:
    return ", ".join(sorted(tags))
