"""Filling in PO files."""

# ruff: noqa: E501

import json
import re
from xml.sax.saxutils import escape

import polib
import pytest
from lxml import etree

from catalogues import RUSSIAN, before_and_after, fill, header, msgfmt, xliff_1
from helpers import s2s, shared_data, write_tsv
from seq2seq.text.normalization import normalize

# For each kind of format string: directives that are hard to find whole. Each stands in an entry of its own.
FORMATS = {
    "c": ["%.f", "% d", "%'-08.3Lf", "%1$*2$.*3$lld", "%<PRIu64>", "%zu", "%m", "%%"],
    "objc": ["%@", "%#@name@", "%1$@"],
    "c++": ["{:*>10.2f}", "{0:{1}}", "}}"],
    "python": ["%(a(b)c)s", "%(name) 5.1f", "%*d", "%r"],
    "python-brace": ["{a.b[0]}", "{0:>{1}}", "{{"],
    "java": ["{0,number,#.##}", "{0,date,long}", "'{'"],
    "java-printf": ["%,d", "%(.2f", "%1$tY", "%s %<s", "%n"],
    "csharp": ["{0,-10:N2}", "{{"],
    "javascript": ["%j", "% 5d"],
    "scheme": ["~a", "~10,'0d", "~%", "~:@(~a~)"],
    "lisp": ["~:D", "~{~A~^, ~}", "~,2F", "~~"],
    "elisp": ["%S", "%-5s"],
    "librep": ["%^5S"],
    "rust": ["{:#?}", "{name:^8}"],
    "go": ["%[1]v", "%+q", "%#v"],
    "ruby": ["%<name>s", "%-8<price>.2f", "%{name}", "%5{name}"],
    "sh": ["$name", "${name}"],
    "awk": ["%5i"],
    "lua": ["%q"],
    "object-pascal": ["%0:s", "%0:-5.2f"],
    "d": ["%(%s, %)", "%,3d"],
    "smalltalk": ["%1"],
    "ycp": ["%1"],
    "qt": ["%L1", "%12"],
    "qt-plural": ["%Ln", "%n"],
    "kde": ["%1"],
    "boost": ["%1%", "%|1$+5|", "%=8d"],
    "tcl": ["%1$ld"],
    "perl": ["%vd", "%*vd"],
    "perl-brace": ["{name}"],
    "php": ["%'.10d", "%'x10s", "%1$04d"],
    "gcc-internal": ["%qs", "%q+D", "%<%s%>", "%wd"],
    "gfc-internal": ["%L", "%C"],
}


def entry(msgid, msgstr="", comments=""):
    return f'{comments}msgid "{msgid}"\nmsgstr "{msgstr}"\n\n'


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("iso-8859-1", "\n")])
def test_a_po_file_changes_only_in_its_untranslated_entries(taught, tmp_path, encoding, newline):
    template = header(encoding.removesuffix("-sig")) + (
        '# schön\nmsgid "one"\nmsgstr   "mine"\n\n#, fuzzy\n#~ msgid "old"\n#~ msgstr "alt"\n\n'
        '#: a.py:1\n«|#, fuzzy\n»#| msgid "x"\nmsgctxt "c"\nmsgid ""\n" two five "\n"three\\n"\nmsgstr «""|" zwei fünf drei\\n"»\n\n'
        '#,«| fuzzy,» c-format\nmsgid "one two"\nmsgid_plural "%d two six"\nmsgstr[0] «""|"eins zwei"»\nmsgstr[1] "kept %d"\n'
    )
    before, after = (
        re.sub(r"«(.*?)\|(.*?)»", side, template, flags=re.S).replace("\n", newline).encode(encoding)
        for side in (r"\1", r"\2")
    )
    output, log = fill(taught, tmp_path / "new.po", before)
    assert output.read_bytes() == after
    assert "Filled 2 of 2" in log


def test_every_plural_form_gets_the_placeholders_that_it_needs(taught, tmp_path):
    entry = 'msgid "one two"\nmsgid_plural "%d two six"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    output, _ = fill(taught, tmp_path / "new.po", header(plurals=RUSSIAN) + entry)
    assert polib.pofile(output)[0].msgstr_plural == dict.fromkeys(range(3), "%d zwei sechs")
    old = tmp_path / "old.po"
    old.write_text(
        header(plurals=RUSSIAN)
        + 'msgid "%d a"\nmsgid_plural "%d as"\n'
        + "".join(f'msgstr[{i}] "%d f{i}"\n' for i in range(3))
    )
    output, _ = fill(taught, tmp_path / "new.po", re.sub('"%d f."', '""', old.read_text()), "--memory", old)
    assert polib.pofile(output)[0].msgstr_plural == {i: f"%d f{i}" for i in range(3)}


@pytest.mark.parametrize("language", ["de", "ru_RU", "zh_Hans"])
def test_djangos_catalogue_passes_msgfmt(trained, tmp_path, language):
    catalogue = polib.pofile(shared_data(f"formats/po/django.{language}.po"))
    for entry in catalogue[::2]:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    output, log = fill(trained, tmp_path / "new.po", str(catalogue))
    filled = polib.pofile(output)
    kept = [place for place, entry in enumerate(catalogue) if entry.translated()]
    assert [str(filled[place]) for place in kept] == [str(catalogue[place]) for place in kept] != []
    assert sum(entry.fuzzy for entry in filled) > 0.95 * len(filled[::2]), log
    for entry in filled[::2]:
        sources = [
            sorted(re.findall(r"%\(\w+\).|%\w|{\w*}", text))
            for text in (entry.msgid, entry.msgid_plural or entry.msgid)
        ]
        for text in filter(None, (entry.msgstr, *entry.msgstr_plural.values())):
            assert sorted(re.findall(r"%\(\w+\).|%\w|{\w*}", text)) in sources


def test_a_po_memory_goes_by_context_and_form_and_keeps_its_layout(taught, tmp_path):
    entries = (
        'msgctxt "a"\nmsgid "one"\nmsgstr "«|A»"\n\nmsgctxt "b"\nmsgid "one"\nmsgstr "«|B\\t!»"\n\n'
        'msgid "One"\nmsgid_plural "%d ones"\nmsgstr[0] "«|%d f0»"\nmsgstr[1] "«|%d f1»"\nmsgstr[2] "«|%d  f2»"\n'
    )
    new, old = (header(plurals=RUSSIAN) + re.sub(r"«(.*?)\|(.*?)»", side, entries) for side in (r"\1", r"\2"))
    (memory := tmp_path / "memory").mkdir()
    (memory / "old.po").write_text(old)
    output, _ = fill(taught, tmp_path / "new.po", new, "--memory", memory)
    assert output.read_text().replace("#, fuzzy\n", "") == old
    over_it = ["--input", output, "--memory", memory, "--output", memory / "old.po"]
    assert "would be lost" in s2s("test", "--model", taught, *over_it, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "source", "kept"),
    [
        ("c-format", "%ld%% one % d two", ["%ld", "%%", "% d"]),
        ("python-brace-format", "one {{ two {a} }}", ["{{", "{a}", "}}"]),
        ("no-wrap", r"\033[1mone\ttwo\a", [r"\033[1m", r"\t", r"\a"]),
        ("no-wrap", r"one <a\nB> two", [r"<a\n", "B>"]),
    ],
)
@pytest.mark.parametrize("model", ["trained", "untrained"])
def test_what_a_po_entry_has_beside_text_is_kept(request, model, tmp_path, flags, source, kept):
    output, log = fill(
        request.getfixturevalue(model), tmp_path / "new.po", header() + f'#, {flags}\nmsgid "{source}"\nmsgstr ""\n'
    )
    assert "Filled 1 of 1" in log
    assert "in parts" not in log  # the search itself has written every stand-in
    assert [
        part for part in kept if part not in output.read_text("utf-8").rpartition("msgid")[2].partition("msgstr")[2]
    ] == []


@pytest.mark.parametrize("model", ["taught", "untrained"])
def test_the_directives_of_every_format_come_through(request, model, tmp_path):
    cases = [(name, directive) for name, directives in FORMATS.items() for directive in directives]
    entries = (entry(f"one {directive} two", "", f'#, {name}-format\nmsgctxt "{name}"\n') for name, directive in cases)
    output, log = fill(request.getfixturevalue(model), tmp_path / "new.po", header() + "".join(entries))
    assert f"Filled {len(cases)} of {len(cases)}" in log
    assert "in parts" not in log
    for (name, directive), filled in zip(cases, polib.pofile(output), strict=True):
        pieces = re.findall(r"[~%][^~%]*", directive) if directive[0] in "~%" else [directive]
        assert [piece for piece in pieces if piece.strip(", ") not in filled.msgstr] == [], name


def test_an_apostrophe_is_doubled_in_a_java_format_string(taught, tmp_path):
    memory = write_tsv(tmp_path / "memory.tsv", [("don't use {0}", "n'utilise pas {0}")])
    content = header() + entry("don''t use {0}", "", "#, java-format\n")
    output, _ = fill(taught, tmp_path / "new.po", content, "--memory", memory)
    assert polib.pofile(output)[0].msgstr == "n''utilise pas {0}"


def test_flags_may_follow_an_equals_sign(taught, tmp_path):
    before, after = before_and_after(
        header() + '#= c-format\n«|#, fuzzy\n»msgid "one % d two"\nmsgstr "«|eins % d zwei»"\n'
    )
    assert fill(taught, tmp_path / "new.po", before)[0].read_text() == after


@pytest.mark.parametrize("charset", ["ASCII", "US-ASCII", "CHARSET"])
@pytest.mark.parametrize("options", [[], ["--encoding=windows-1252"]])
def test_an_ascii_file_becomes_utf8_when_it_needs_to(taught, tmp_path, charset, options):
    before, after = before_and_after(header(f"«{charset}|UTF-8»") + entry("two five", "«|zwei fünf»", "«|#, fuzzy\n»"))
    assert fill(taught, tmp_path / "new.po", before, *options)[0].read_text("utf-8") == after


def test_an_ascii_file_that_stays_so_keeps_its_header(taught, tmp_path):
    before, after = before_and_after(header("ASCII") + entry("one two", "«|eins zwei»", "«|#, fuzzy\n»"))
    assert fill(taught, tmp_path / "new.po", before)[0].read_text() == after


def test_a_declared_charset_wins_over_the_option(taught, tmp_path):
    (terms := tmp_path / "terms.csv").write_bytes("English;German\r\ntwo;zwö\r\n".encode("cp1252"))
    content = header() + entry("one two") + entry("greetings", "Grüße")
    output, _ = fill(taught, tmp_path / "new.po", content, "--glossary", terms, "--encoding=windows-1252")
    drafted, kept = polib.pofile(output.read_text("utf-8"))
    assert "zwö" in drafted.msgstr
    assert kept.msgstr == "Grüße"


def test_plural_forms_are_made_to_fit_the_header(taught, tmp_path):
    plural = '«|#, fuzzy\n»msgid "one two"\nmsgid_plural "two six"\n'
    before, after = before_and_after(
        header(plurals="nplurals=1; plural=0") + plural + 'msgstr[0] "«|zwei sechs»"«\nmsgstr[1] ""|»\n'
    )
    assert fill(taught, tmp_path / "new.po", before)[0].read_text() == after
    before, after = before_and_after(
        header(plurals=None).rstrip()
        + '«|\n"Plural-Forms: nplurals=2; plural=(n != 1);\\n"»\n\n'
        + plural
        + 'msgstr[0] "«|eins zwei»"\nmsgstr[1] "«|zwei sechs»"\n'
    )
    output, log = fill(taught, tmp_path / "new.po", before)
    assert output.read_text() == after
    assert "no rule for plurals" in log


@pytest.mark.parametrize("broken", ["eins %(nam)s", "eins", "eins %(name)d", "eins %(name)s %", "eins %(name)s %s"])
def test_a_po_memory_with_a_broken_placeholder_is_rejected(taught, tmp_path, broken):
    flags = "#, python-format\n"
    (memory := tmp_path / "old.po").write_text(header() + entry("one %(name)s two", broken, flags))
    output, log = fill(taught, tmp_path / "new.po", header() + entry("one %(name)s two", "", flags), "--memory", memory)
    assert polib.pofile(output)[0].msgstr == "eins %(name)s zwei"
    assert "1 of 1 entries have matches in the memory that were not used" in log


def test_a_po_memory_may_differ_in_what_gettext_allows(taught, tmp_path):
    before, after = before_and_after(
        header()
        + '#,«| fuzzy,» c-format\nmsgid "%d file"\nmsgid_plural "%d files"\n'
        + 'msgstr[0] "«|Eine Datei»"\nmsgstr[1] "«|%d Dateien»"\n\n'
        + entry("%s of %d%%", "«|%2$d Prozent von %1$s»", "#,«| fuzzy,» c-format\n")
        + entry("add <path>", "«|add <Pfad>»", "«|#, fuzzy\n»")
        + entry("half", "«|50 %»", "«|#, fuzzy\n»")
    )
    (memory := tmp_path / "old.po").write_text(after.replace("#, fuzzy\n", "").replace(" fuzzy,", ""))
    assert fill(taught, tmp_path / "new.po", before, "--memory", memory)[0].read_text() == after


def test_a_match_gets_the_line_break_that_its_source_ends_with(taught, tmp_path):
    (memory := tmp_path / "old.po").write_text(header() + entry(r"one\n", "Eins"))
    output, _ = fill(taught, tmp_path / "new.po", header() + entry(r"one\n"), "--memory", memory)
    assert polib.pofile(output)[0].msgstr == "Eins\n"


def test_a_key_is_filled_from_its_default(taught, tmp_path):
    output, _ = fill(taught, tmp_path / "new.po", header() + entry("label_count", "", '#. Default: "one two"\n'))
    assert polib.pofile(output)[0].msgstr == "eins zwei"


@pytest.mark.parametrize("suffix", [".po", ".xlf"])
def test_valid_translates_a_catalogue_as_test_fills_it(untrained, tmp_path, suffix):
    sources = ["one %s two", "Three {a} four\nFive <b>six</b>", "two % d one"]

    def catalogue(target):
        if suffix == ".po":
            return header() + "".join(
                entry(polib.escape(one), target, "#, c-format\n" * ("%" in one)) for one in sources
            )
        units = (f"<source>{escape(one)}</source><target>{target}</target>" for one in sources)
        return xliff_1("".join(f'<trans-unit id="{i}">{unit}</trans-unit>' for i, unit in enumerate(units)))

    output, _ = fill(untrained, tmp_path / f"new{suffix}", catalogue(""))
    if suffix == ".po":
        filled = [one.msgstr for one in polib.pofile(output)]
    else:
        filled = [one.text for one in etree.parse(output).iter("{*}target")]
    (data := tmp_path / f"old{suffix}").write_text(catalogue("eins"))
    scores = s2s("valid", "--model", untrained, "--data", data, "--output", tmp_path / "out", "--json").stdout
    assert (tmp_path / "out").read_text("utf-8").split("\n")[:-1] == list(map(normalize, filled))
    compared = json.loads(s2s("compare", untrained, "--data", data, "--json").stdout)
    assert compared["runs"][0]["chrf"] == json.loads(scores)["chrf"]


def test_a_compiled_memory_goes_by_context_and_keeps_its_layout(untrained, tmp_path):
    before, after = before_and_after(
        header()
        + entry("open", "«|öffnen»", '«|#, fuzzy\n»msgctxt "verb"\n')
        + entry("open", "«|offen»", '«|#, fuzzy\n»msgctxt "state"\n')
        + entry(r"a\nB", '«|"\n"c\\n"\n"  D»', "«|#, fuzzy\n»")
    )
    (old := tmp_path / "old.po").write_text(after, "utf-8")
    msgfmt(old)
    output, _ = fill(untrained, tmp_path / "new.po", before, "--memory", old.with_suffix(".mo"))
    assert output.read_text("utf-8") == after


def test_a_match_from_a_table_keeps_its_line_breaks(untrained, tmp_path):
    (memory := tmp_path / "memory.csv").write_text('en,de\n"One.\nTwo.","Eins.\n  Zwei."\n')
    output, _ = fill(untrained, tmp_path / "new.po", header() + entry(r"One.\nTwo."), "--memory", memory)
    assert polib.pofile(output)[0].msgstr == "Eins.\n  Zwei."
