"""`s2s valid --robustness`: what real text does to a model, measured on altered copies of a test set."""

import random
import re
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sacrebleu.metrics.bleu import BLEU

from seq2seq.text.normalization import is_unspaced

Translate = Callable[[Sequence[str]], list[str]]

_PROBES = 200  # lines of each kind that get something put in
_MAX_LINES = 1000  # of the test set that are translated again for each change of form

_EMOJI = "🌊🎂🚲🐕🎉🌻🔥🍀"
_FOREIGN_WORDS = ("ᐃᓄᒃᑎᑐᑦ", "ᏣᎳᎩ", "ⵜⴰⵎⴰⵣⵉⵖⵜ", "ተስፋ", "გამარჯობა", "Երևան")  # in scripts that few corpora have
_SIGNS = ("-", "...", "* * *", "?!", "—", "→", ":)", "§")
_SYLLABLES = [onset + vowel for onset in ("b", "dr", "k", "l", "m", "n", "sk", "t", "v", "z") for vowel in "aeiou"]


class Robustness(NamedTuple):
    """Each field is a share, or None if the test set gives no way to measure it."""

    numbers: float | None
    spans: float | None
    no_letters: float | None
    names: float | None
    upper_case: float | None
    title_case: float | None
    no_break_space: float | None
    two_sentences: float | None

    def __str__(self) -> str:
        width = max(map(len, _LABELS))
        shares = ("-" if share is None else f"{share:.1%}" for share in self)
        return "\n".join(f"{label:{width}}  {share:>6}" for label, share in zip(_LABELS, shares, strict=True))


_LABELS = (
    "Numbers of 2 to 6 digits that come through",
    "URLs, addresses, emoji, unseen scripts",
    "Lines with no letters",
    "Unseen names",
    "Upper-case input: share of the ordinary BLEU, ignoring case",
    "Title Case input, likewise",
    "A no-break space in each line, likewise",
    "Two sentences on each line, likewise",
)


def measure_robustness(
    translate: Translate, sources: Sequence[str], references: Sequence[Sequence[str]], bleu_tokenizer: str
) -> dict[str, Any]:
    """Return the fields of `Robustness`. `references[k][i]` is the kth reference of source i. The probes are seeded."""
    rng, step = random.Random(0), -(-len(sources) // _MAX_LINES)
    sources, references = sources[::step], [version[::step] for version in references]

    def comes_through(make: Callable[[random.Random], str]) -> float:
        inserts = [make(rng) for _ in range(_PROBES)]
        outputs = translate([_with_insert(rng.choice(sources), insert, rng) for insert in inserts])
        return sum(map(_has_whole, outputs, inserts)) / _PROBES

    def bleu(lines: Sequence[str], versions: Sequence[Sequence[str]] = references) -> float:
        # Case is folded, since upper case turns ß into SS.
        folded = [[text.casefold() for text in version] for version in versions]
        outputs = [text.casefold() for text in translate(lines)]
        return float(BLEU(tokenize=bleu_tokenizer, force=True).corpus_score(outputs, folded).score)

    ordinary = bleu(sources)

    def share_of_bleu(lines: Sequence[str], versions: Sequence[Sequence[str]] = references) -> float | None:
        return bleu(lines, versions) / ordinary if ordinary and lines and list(lines) != list(sources) else None

    letterless = [_without_letters(rng) for _ in range(_PROBES)]
    return Robustness(
        numbers=comes_through(_number),
        spans=comes_through(_span),
        no_letters=sum(map(str.__eq__, translate(letterless), letterless)) / _PROBES,
        names=comes_through(_name),
        upper_case=share_of_bleu([source.upper() for source in sources]),
        title_case=share_of_bleu([string.capwords(source) for source in sources]),
        no_break_space=share_of_bleu([_with_no_break_space(source, rng) for source in sources]),
        two_sentences=share_of_bleu(_in_twos(sources), [_in_twos(version) for version in references]),
    )._asdict()


def _with_insert(source: str, insert: str, rng: random.Random) -> str:
    """Put the text in after some word. Where the source has no spaces, any character will do."""
    places = [space.start() for space in re.finditer(" ", source)]
    if not places and is_unspaced(source[:1]):
        places = list(range(1, len(source)))
    place = rng.choice(places or [len(source)])
    return f"{source[:place]} {insert} {source[place:].lstrip()}".strip()


def _has_whole(output: str, insert: str) -> bool:
    """A number must not be a part of a longer one."""
    return re.search(rf"(?<!\d){re.escape(insert)}(?!\d)", output) is not None


def _number(rng: random.Random) -> str:
    digits = rng.randint(2, 6)
    return str(rng.randrange(10 ** (digits - 1), 10**digits))


def _name(rng: random.Random) -> str:
    return "".join(rng.choices(_SYLLABLES, k=rng.randint(3, 4))).capitalize()


def _span(rng: random.Random) -> str:
    word = _name(rng).lower()
    url = f"https://example.org/{word}?id={_number(rng)}"
    return rng.choice((url, f"{word}@example.org", f"#{word}", rng.choice(_EMOJI), rng.choice(_FOREIGN_WORDS)))


def _without_letters(rng: random.Random) -> str:
    time = f"{rng.randrange(24)}:{rng.randrange(60):02}"
    return rng.choice((_number(rng), f"{_number(rng)} €", time, rng.choice(_EMOJI), rng.choice(_SIGNS)))


def _with_no_break_space(source: str, rng: random.Random) -> str:
    if not (places := [space.start() for space in re.finditer(" ", source)]):
        return source
    place = rng.choice(places)
    return f"{source[:place]}\xa0{source[place + 1 :]}"


def _in_twos(lines: Sequence[str]) -> list[str]:
    return [" ".join(lines[start : start + 2]) for start in range(0, len(lines), 2)]
