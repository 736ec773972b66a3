"""Random catalogues and random text, against what must hold for any of them."""

import re
from xml.sax.saxutils import escape

import polib
import pytest
from click.testing import CliRunner
from lxml import etree

from catalogues import GERMAN, RUSSIAN, fill, header, msgfmt, xliff_1, xliff_2
from helpers import read_pairs
from properties import for_random_cases
from s2s_cli.main import main
from seq2seq import InputError
from seq2seq.data.tokenizers.symbols import SymbolTokenizer
from seq2seq.text import sentences as pieces
from seq2seq.text.normalization import normalize
from seq2seq.text.placeholders import Placeholders
from seq2seq.text.special_tokens import MARKERS

WORDS = [
    "one",
    "Two",
    "three",
    "fünf",
    "是",
    " ",
    " ",
    " ",
    " ",
    ".",
    ",",
    "7",
    "102",
    "é",
    "e\u0301",
    "\xa0",
    '"',
    "\\",
]
ODD = [*"%{}<>$&@~#|'()[]:*-\n\t\r", "\u2028", "\x1b[1m", "\ufdd0", "%s", "{1}", "<b>", "</b>", "&nbsp;", "%1", "{{"]
DIRECTIVES = {
    "c": ["%s", "%d", "% d", "%.f", "%%", "%<PRIu64>", "%*d"],
    "python": ["%(a)s", "%(b) d", "%%"],
    "python-brace": ["{a}", "{b:>3}", "{{", "}}"],
    "java": ["{0}", "{1,number}", "''", "'{'"],
    "java-printf": ["%s", "%,d", "%<s", "%1$s", "%n"],
    "csharp": ["{0}", "{1:N}", "{{", "}}"],
    "qt": ["%1", "%L2", "%3", "%"],
    "kde": ["%1", "%2", "%"],
    "sh": ["$a", "${b}", "$"],
    "lisp": ["~A", "~D", "~%", "~~"],
    "ruby": ["%<a>s", "%{b}", "%%"],
    "boost": ["%1%", "%2%", "%%"],
    "perl-brace": ["{a}", "{b}", "{"],
}


def random_text(chance, extra, longest=8):
    return "".join(chance.choice(extra if chance.random() < 0.3 else WORDS) for _ in range(chance.randint(1, longest)))


def mutated(chance, content, scraps):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content) + 1)
        other = chance.randrange(len(content) + 1)
        new = chance.choice([b"", chance.choice(scraps), content[other : other + 30], chance.randbytes(1)])
        content = content[:start] + new + content[start + chance.choice([0, 1, 8]) :]
    return content


def quoted(text):
    return '"' + polib.escape(text).replace("\x1b", r"\033").replace("\u2028", r"\342\200\250") + '"'


def random_po(chance, count):
    """Return the header, and each entry with its translation if it has one."""
    entries = []
    for number in range(count):
        kind = chance.choice([None, None, *DIRECTIVES])
        source = random_text(chance, DIRECTIVES[kind] + ["\n"] if kind else ODD)
        lines = [*chance.sample(["# a", "#. b", "#: c:1"], chance.randint(0, 2))]
        lines += [f"#, {kind}-format"] * bool(kind) + ['#| msgid "d"'] * (chance.random() < 0.2)
        lines += [f'msgctxt "{number}"', f"msgid {quoted(source)}"]
        translation = source if chance.random() < 0.2 else ""
        if chance.random() < 0.2 and not translation:
            lines += [f"msgid_plural {quoted(source)}", 'msgstr[0] ""', 'msgstr[1] ""']
        else:
            lines.append(f"msgstr {quoted(translation)}")
        entries.append(("\n".join(lines) + "\n\n", source, translation))
    return header(chance.choice(["UTF-8", "utf-8"]), chance.choice([GERMAN, RUSSIAN, "nplurals=1; plural=0"])), entries


def test_filling_a_po_file_loses_nothing(untrained, tmp_path):
    def check(chance):
        top, entries = random_po(chance, 25)
        newline = chance.choice(["\n", "\r\n"])
        content = (top + "".join(text for text, _, _ in entries)).replace("\n", newline)
        (path := tmp_path / "new.po").write_bytes(content.encode())
        assert msgfmt(path).returncode == 0
        output, log = fill(untrained, path, content, "--beam=1")  # which has msgfmt check the result
        blocks = output.read_bytes().decode().replace(newline, "\n").split("\n\n")[1:-1]
        left = 0
        for block, (text, source, translation) in zip(blocks, entries, strict=True):
            if translation or not source.strip():
                assert block + "\n\n" == text
                continue
            left += block + "\n\n" == text
            assert re.sub("#, fuzzy\n| fuzzy,", "", block).partition("\nmsgstr")[0] == text.partition("\nmsgstr")[0]
        assert left <= 2, log
        assert read_pairs(output) == [(normalize(one), normalize(one)) for _, _, one in entries if one.strip()]
        if not left:
            content = output.read_bytes()
            assert fill(untrained, path, content)[0].read_bytes() == content

    for_random_cases(4, check)


def random_inline(chance, is_2, ids, depth=0):
    parts = []
    for _ in range(chance.randint(1, 3)):
        text = random_text(chance, [one for one in ODD if "\x1b" not in one], 4)
        parts.append(escape(text, {"\r": "&#13;"}))
        if depth < 2 and chance.random() < 0.6:
            id, inner = next(ids), random_inline(chance, is_2, ids, depth + 1)
            in_1 = ['<x id="{0}"/>', '<g id="{0}">{1}</g>', '<bpt id="{0}">&lt;</bpt>{1}<ept id="{0}">&gt;</ept>']
            in_1 += ['<mrk mtype="term">{1}</mrk>', '<mrk mtype="protected">{1}</mrk>', "<![CDATA[<{0}]]><!-- a -->"]
            in_2 = [
                '<ph id="{0}"/>',
                '<pc id="{0}">{1}</pc>',
                '<sc id="{0}"/>{1}<ec startRef="{0}"/>',
                '<cp hex="01"/>',
            ]
            in_2 += ['<sm id="{0}" translate="no"/>{1}<em startRef="{0}"/>', '<mrk id="{0}" type="term">{1}</mrk>']
            parts.append(chance.choice(in_2 if is_2 else in_1).format(id, inner))
    return "".join(parts)


def random_xliff(chance, count):
    is_2, units = chance.random() < 0.5, []
    for number in range(count):
        ids = iter(range(1, 1000))
        source = random_inline(chance, is_2, ids)
        target = chance.choice(["", "", "<target/>", f"<target>{source}</target>"])
        if is_2:
            units.append(f'<unit id="{number}">\n <segment><source>{source}</source>{target}</segment></unit>')
        elif chance.random() < 0.3 and "</" not in target:
            marked = f'<seg-source><mrk mtype="seg" mid="1">{source}</mrk> </seg-source>'
            units.append(f'<trans-unit id="{number}"><source>{source} </source>{marked}{target}</trans-unit>')
        else:
            units.append(f'<trans-unit id="{number}">\n <source>{source}</source>{target}</trans-unit>')
    encoding = chance.choice(["utf-8", "utf-16", "iso-8859-1"])
    content = f'<?xml version="1.0" encoding="{encoding}"?>' + (xliff_2 if is_2 else xliff_1)("\n".join(units))
    return content.encode(encoding, "xmlcharrefreplace")


def test_filling_an_xliff_file_loses_nothing(untrained, tmp_path):
    def check(chance):
        path, content = tmp_path / "new.xlf", random_xliff(chance, 12)
        output, log = fill(untrained, path, content, "--beam=1", "--target-lang=de")  # which checks the result
        filled, total = map(int, re.search(r"Filled (\d+) of (\d+)", log).groups())
        assert total - filled <= 2, log
        before, after = (list(etree.parse(one).iter("{*}trans-unit", "{*}unit")) for one in (path, output))
        changed = [old for old, new in zip(before, after, strict=True) if etree.tostring(old) != etree.tostring(new)]
        assert len(changed) == filled
        assert not any("".join(target.itertext()).strip() for old in changed for target in old.iter("{*}target"))
        assert read_pairs(output) == read_pairs(path)
        if filled == total:
            content = output.read_bytes()
            assert fill(untrained, path, content)[0].read_bytes() == content

    for_random_cases(4, check)


@pytest.mark.parametrize("suffix", [".po", ".mo", ".xlf"])
def test_a_damaged_catalogue_is_read_or_refused(untrained, tmp_path, suffix):
    scraps = [b'"', b"\\", b"\\377", b"\n", b"\r", b"#~", b"msgstr[9]", b"msgid", b"<", b"</target>", b"&a;", b"\0"]
    scraps += [b"nplurals=0", b"plural=n/0", b"charset=idna", b"<seg-source/>", b"<source/>", b"\xff\xff\xff\x7f"]

    def check(chance):
        top, entries = random_po(chance, 3)
        content = random_xliff(chance, 2) if suffix == ".xlf" else (top + "".join(one[0] for one in entries)).encode()
        if suffix == ".mo":
            (tmp_path / "a.po").write_bytes(content + b'msgid "a"\nmsgstr "b"\n')
            msgfmt(tmp_path / "a.po")
            content = (tmp_path / "a.mo").read_bytes()
        (path := tmp_path / f"a{suffix}").write_bytes(mutated(chance, content, scraps))
        try:
            pairs = read_pairs(path)
        except InputError as error:
            assert str(path) in str(error)  # noqa: PT017
        else:
            if suffix != ".mo":  # what can be read can be filled, and then gives no pair that it did not give
                command = ["test", "--model", untrained, "--input", path, "--output", out := path.with_stem("b")]
                result = CliRunner().invoke(main, [*map(str, command), "--beam=1"], catch_exceptions=False)
                # Filling parses XML with expat too, which allows fewer characters in a name than lxml does.
                if "not well-formed (invalid token)" not in result.stderr:
                    assert result.exit_code == 0, result.stderr
                    assert set(read_pairs(out)) <= set(pairs)

    for_random_cases(25, check)


def test_masking_any_text_can_be_undone():
    def check(chance):
        text, placeholders = (
            random_text(chance, ODD + [one for many in DIRECTIVES.values() for one in many], 30),
            Placeholders(),
        )
        spans = [span[:2] for span in placeholders.scan(text).spans]
        assert [bound for span in spans for bound in span] == sorted(bound for span in spans for bound in span)
        assert placeholders.scan(text).agrees_with(text)
        masked = placeholders.scan(text).mask(chance.choice([MARKERS, []]))
        assert masked.restore(masked.text) == text

    for_random_cases(2000, check)


def test_cutting_a_line_into_sentences_loses_no_character():
    tokenizer = SymbolTokenizer("char", [])

    def check(chance):
        text = normalize(random_text(chance, [*".!?…。।»)", ". ", "Dr. ", ", ", "3.14"], 80))
        longest = chance.randint(8, 40)
        parts = [part for part, _ in pieces.cut([text], tokenizer, longest)[0]]
        assert "".join("".join(parts).split()) == "".join(text.split())
        assert all(0 < len(ids) - 1 <= longest for ids in tokenizer.encode(parts))
        assert "".join(pieces.join(parts).split()) == "".join(text.split())

    for_random_cases(1000, check)
