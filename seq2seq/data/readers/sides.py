"""Find the parallel files in a folder: those whose paths differ only by a language, or by a word such as `src`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from seq2seq.config.settings import ReadingSettings
from seq2seq.data import languages
from seq2seq.data.lines import read_lines
from seq2seq.data.readers import formats
from seq2seq.data.unpacking import content_name
from seq2seq.errors import InputError

Group = dict[str, Path]  # the files of one corpus, by language tag, or by SOURCE and TARGET

SOURCE, TARGET = "the source", "the target"
_SIDES = {
    **dict.fromkeys(("src", "source", "sources"), SOURCE),
    **dict.fromkeys(("tgt", "trg", "target", "targets", "ref"), TARGET),
}
# Other suffixes, as in en/index.html and de/index.html, are not those of text with a sentence on each line.
_TEXT_SUFFIXES = {"", "txt", "text", "snt", "tok", "detok", "bpe", "lc", "tc", "true", "norm", "clean", "raw"}
_SPLITS = {"train", "dev", "val", "valid", "test"}
_NOT_CORPORA = {"readme", "license", "licence", "vocab"}
_WORD = re.compile(r"[^\W_]+")


def group(paths: Sequence[Path], folder: Path, settings: ReadingSettings) -> tuple[dict[str, Group], list[Path]]:
    """Return the groups of parallel files, each by a pattern such as `train.*`, and the paths that are in none."""
    asked = {languages.canonical(tag) for tag in (settings.source_lang, settings.target_lang) if tag}
    by_suffix: dict[str, Group] = defaultdict(dict)
    for path in paths:
        if side := _named_by_suffix(path, asked):
            by_suffix[f"{path.with_name(side[0])}.*"][side[1]] = path
    groups = {pattern: files for pattern, files in by_suffix.items() if len(files) > 1}
    taken = {path for files in groups.values() for path in files.values()}

    candidates: dict[str, Group] = defaultdict(dict)
    for path in paths:
        if path not in taken and _is_text(path, asked):
            for pattern, tag in _patterns(path.relative_to(folder), asked):
                candidates[str(folder / pattern)][tag] = path  # of `ref` and `tgt`, the latter comes later and wins
    for pattern, candidate in candidates.items():
        files = {tag: path for tag, path in candidate.items() if path not in taken}
        if {SOURCE, TARGET} <= files.keys():
            files = {side: files[side] for side in (SOURCE, TARGET)}
        else:
            files = {tag: path for tag, path in files.items() if tag not in (SOURCE, TARGET)}
        # Tatoeba's deu.txt and fra.txt differ only by a language too, but each of them holds whole pairs.
        if len(files) > 1 and not all(_is_table(path, settings.encoding_of(path)) for path in files.values()):
            groups[pattern] = files
            taken.update(files.values())

    others = [path for path in paths if path not in taken]
    for path in others:
        if formats.suffix(path) == ".snt" and _named_by_suffix(path, asked):
            raise InputError(f"{path} has no partner in another language beside it.")
    return groups, others


def differ_by_suffix(source: Path, target: Path) -> bool:
    """Tell whether they are called NAME.LANG, NAME.LANG.txt or NAME.LANG.snt, with one NAME and in one folder."""
    names = [re.sub(r"\.(txt|snt)$", "", content_name(path), flags=re.I).rpartition(".") for path in (source, target)]
    has_languages = formats.suffix(source) == ".snt" or not any(tag in _SIDES for _, _, tag in names)
    return source.parent == target.parent and names[0][0] == names[1][0] != "" and has_languages


def _named_by_suffix(path: Path, asked: Collection[str]) -> tuple[str, str] | None:
    """Return the NAME and LANG of a file called NAME.LANG, NAME.LANG.txt or NAME.LANG.snt."""
    name, kind = content_name(path), formats.suffix(path)
    if kind in formats.READERS and kind != ".txt":
        return None
    stem, _, tag = (name[: -len(kind)] if kind in (".snt", ".txt") else name).rpartition(".")
    is_tag = kind == ".snt" or languages.is_language(tag) or languages.canonical(tag) in asked
    if not stem or not is_tag:
        return None
    return stem, _tag(tag, asked) or languages.canonical(tag)


def _is_text(path: Path, asked: Collection[str]) -> bool:
    suffix = formats.suffix(path).removeprefix(".")
    if _NOT_CORPORA.intersection(_WORD.findall(path.name.lower())):
        return False
    if not suffix and path.name[0].isupper():  # as Makefile and ChangeLog are
        return False
    return suffix in _TEXT_SUFFIXES or suffix in _SPLITS or _tag(suffix, asked) is not None


def _patterns(relative: Path, asked: Collection[str]) -> Iterator[tuple[str, str]]:
    """For each language or side in the path, from its end, yield the path with * in that place, and the tag."""
    name = relative.with_name(content_name(relative)).as_posix()
    words = list(_WORD.finditer(name))
    for first in reversed(range(len(words))):
        for last in reversed(words[first : first + 3]):  # a tag has up to three words, as zh-Hans-CN has
            start, stop = words[first].start(), last.end()
            if tag := _tag(name[start:stop], asked):
                yield f"{name[:start]}*{name[stop:]}", tag
                # The tag may stand twice, as in en/train.en.
                yield re.sub(rf"(?<![^\W_]){re.escape(name[start:stop])}(?![^\W_])", "*", name), tag


def _tag(text: str, asked: Collection[str]) -> str | None:
    tag = languages.canonical(text)
    if tag in asked or languages.is_language(tag):
        return tag
    return _SIDES.get(tag)


def _is_table(path: Path, encoding: str) -> bool:
    lines = [line for line in islice(read_lines(path, encoding), 20) if line.strip()]
    return sum("\t" in line for line in lines) > len(lines) / 2
