"""Language tags as people write them, and finding the one that was asked for."""

import re
from collections.abc import Collection

from seq2seq.errors import InputError

# A code, then other ways to write it: ISO 639-2, Microsoft's three letters, and names that head a spreadsheet's column.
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
_HOME_REGIONS = {"en": "us", "ja": "jp", "ko": "kr", "sv": "se", "da": "dk", "cs": "cz", "uk": "ua", "el": "gr"}


class MissingLanguageError(InputError):
    """In a folder, this only means that the file is about other languages."""


def canonical(tag: str) -> str:
    return tag.strip().casefold().replace("_", "-")


def language(tag: str) -> str:
    """`en`, for any of en, EN-US, en_GB, eng and English."""
    first = re.split(r"[-@ (]", canonical(tag))[0]
    return _CODES.get(first, first)


def is_language(name: str) -> bool:
    """Whether it is a known code or name, perhaps with a region or a script, as in `pt_BR` or `English (US)`."""
    match = re.fullmatch(r"(\w+)(?:-(?:\w{2}|\d{3}|han[st]|latn|cyrl|arab))*(?: ?\(.+\))?", canonical(name))
    return match is not None and match[1] in _CODES


def generic(tag: str) -> str:
    """The tag without a region that says nothing: de-DE is de, but de-CH is not."""
    code, rest = language(tag), canonical(tag).partition("-")[2]
    return code if rest in ("", code, _HOME_REGIONS.get(code)) else f"{code}-{rest}"


def find(asked: str, tags: Collection[str], where: object) -> str:
    """The exact tag, or else the only one of that language."""
    exact = [tag for tag in tags if canonical(tag) == canonical(asked)]
    similar = exact[:1] or [tag for tag in tags if language(tag) == language(asked)]
    if len(similar) > 1:
        raise InputError(f"{where} has several kinds of '{asked}': {listed(similar)}. Name one of them.")
    if not similar:
        raise MissingLanguageError(f"{where} has no language '{asked}'. It has: {listed(tags)}.")
    return similar[0]


def choose(tags: Collection[str], source: str | None, target: str | None, where: object) -> tuple[str, str]:
    """The source's tag and the target's. One that was not asked for is found if only one tag is left for it."""
    if len(tags) < 2:
        raise MissingLanguageError(f"{where} has no pairs, since it has only one language: {listed(tags)}.")
    first = find(source, tags, where) if source else None
    others = [tag for tag in tags if tag != first]
    second = (
        find(target, others if any(language(target) == language(t) for t in others) else tags, where)
        if target
        else None
    )
    left = [tag for tag in tags if tag not in (first, second)]
    if len(left) == 1:
        first, second = first or left[0], second or left[0]
    if first is None or second is None or first == second:
        raise undecided(tags, where)
    return first, second


def undecided(tags: Collection[str], where: object) -> InputError:
    return InputError(
        f"{where} has these languages: {listed(tags)}. "
        "Choose two with --source-lang and --target-lang (data.source_lang and data.target_lang)."
    )


def listed(tags: Collection[str]) -> str:
    return ", ".join(sorted(tags))
