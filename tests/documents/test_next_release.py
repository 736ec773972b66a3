"""Filling a folder of catalogues, drafting entries again, and near matches."""

import json

import polib
import pytest
from lxml import etree

from catalogues import header, msgfmt, xliff_1, xliff_2
from helpers import s2s, write_tsv

GUESSED = '#, fuzzy\n#| msgid ""\n#| "one two "\n#| "four"\nmsgid "one two three"\nmsgstr "ein Paar \\"Vier\\""\n\n'
FINISHED = '# s2s: confidence 0.50\nmsgid "five six"\nmsgstr "geprüft"\n\n'


def catalogue(path, *entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(header() + "".join(entries), "utf-8")
    return path


def empty(source):
    return f'msgid "{source}"\nmsgstr ""\n\n'


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*.*")}


@pytest.fixture
def locale(tmp_path):
    folder = tmp_path / "locale"
    choice = empty("one {n, plural, one {a} other {b}}")
    catalogue(folder / "de/LC_MESSAGES/a.po", empty("one two"), empty("five six"), choice, GUESSED)
    catalogue(folder / "de/LC_MESSAGES/b.po", FINISHED)
    catalogue(folder / "fr/LC_MESSAGES/a.po", empty("one two"))
    catalogue(folder / "a.pot", empty("one two"))
    (folder / "c.xlf").write_text(xliff_1('<trans-unit id="1"><source>four two</source></trans-unit>'))
    (folder / "template.xlf").write_text((folder / "c.xlf").read_text().replace(' target-language="de"', ""))
    return folder


@pytest.mark.parametrize("options", [[], ["--redraft"]])
def test_a_folder_is_filled_once(trained, locale, options):
    command = "test", "--model", trained, "--input", locale, "--in-place", "--target-lang=de", "--memory", locale
    before = contents(locale)
    summary = json.loads(s2s(*command, "--json", *options).stdout)
    counts = {one.pop("path").removeprefix(f"{locale}/"): one for one in summary["files"]}
    assert list(counts) == ["c.xlf", "de/LC_MESSAGES/a.po", "de/LC_MESSAGES/b.po"]
    assert [summary["total"][key] for key in ("from_memory", "from_model", "untranslated")] == [1, 2 + len(options), 1]
    after = contents(locale)
    assert {path.name for path in after if after[path] != before[path]} == {"a.po", "c.xlf"}
    assert after[locale / "fr/LC_MESSAGES/a.po"] == before[locale / "fr/LC_MESSAGES/a.po"]

    assert s2s(*command, *options).stdout.splitlines()[-1].endswith("1  Total")
    assert contents(locale) == after


def test_a_folder_is_filled_into_a_copy(trained, locale, tmp_path):
    before = contents(locale)
    s2s("test", "--model", trained, "--input", locale, "--output", tmp_path / "out", "--target-lang=de")
    assert polib.pofile(tmp_path / "out/de/LC_MESSAGES/a.po")[0].msgstr == "eins zwei"
    assert contents(locale) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--in-place"], "does not name its language"),
        (["--target-lang=de"], "Give either --in-place"),
        (["--target-lang=de", "--output={}/de"], "is in the input folder"),
        (["--target-lang=es", "--in-place"], "These are in others"),
    ],
)
def test_an_unclear_job_changes_nothing(trained, locale, options, message):
    before, options = contents(locale), [option.format(locale) for option in options]
    assert message in s2s("test", "--model", trained, "--input", locale, *options, status=2).stderr
    assert contents(locale) == before


def test_a_broken_catalogue_stops_the_job_before_any_is_changed(trained, locale):
    catalogue(locale / "de/LC_MESSAGES/z.po", "msgid broken")
    before = contents(locale)
    assert (
        "z.po" in s2s("test", "--model", trained, "--input", locale, "--in-place", "--target-lang=de", status=2).stderr
    )
    assert contents(locale) == before


def test_a_guess_is_drafted_again_and_kept_in_a_comment(trained, tmp_path):
    path = catalogue(tmp_path / "de.po", GUESSED, FINISHED)
    s2s("test", "--model", trained, "--input", path, "--in-place", "--redraft")
    redrafted, _ = polib.pofile(path)
    assert (redrafted.msgstr, redrafted.fuzzy, redrafted.previous_msgid) == ("eins zwei drei", True, None)
    assert redrafted.tcomment.splitlines()[1] == 's2s earlier guess, 72%: "one two four" = "ein Paar \\"Vier\\""'
    assert path.read_text("utf-8").endswith(FINISHED)
    assert msgfmt(path).returncode == 0


def test_the_part_of_an_entry_that_a_person_wrote_is_never_drafted_again(trained, tmp_path):
    catalogue(tmp_path / "de.po", 'msgid "one two"\nmsgid_plural "six five"\nmsgstr[0] "von Hand"\nmsgstr[1] ""\n')
    marks = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'
    sides = (
        f"<seg-source>{marks.format('one two', 'six five')}</seg-source><target>{marks.format('von Hand', '')}</target>"
    )
    (tmp_path / "b.xlf").write_text(
        xliff_1(f'<trans-unit id="1"><source>one two six five</source>{sides}</trans-unit>')
    )
    states = []
    for _ in range(2):
        s2s("test", "--model", trained, "--input", tmp_path, "--in-place", "--redraft", "--target-lang=de")
        states.append(contents(tmp_path))
    assert states[0] == states[1]
    assert all(b"von Hand" in content and b"sechs" in content for content, _ in states[1].values())


def test_a_new_language_may_be_its_own_empty_memory(trained, tmp_path):
    path = catalogue(tmp_path / "de.po", empty("one two"))
    log = s2s("test", "--model", trained, "--input", path, "--in-place", "--memory", path).stderr
    assert "no finished translation yet" in log
    assert polib.pofile(path)[0].msgstr == "eins zwei"


def test_a_guess_stays_if_the_new_draft_is_too_weak(untrained, tmp_path):
    path = catalogue(tmp_path / "de.po", GUESSED)
    s2s("test", "--model", untrained, "--input", path, "--in-place", "--redraft", "--min-confidence=1")
    assert path.read_text("utf-8").endswith(GUESSED)


@pytest.mark.parametrize("version", [1, 2])
def test_xliff_gets_its_own_element_for_a_near_match_once(trained, tmp_path, version):
    if version == 1:
        unit = '<trans-unit id="{}"><source>one two three</source>{}</trans-unit>'
        content = xliff_1(unit.format(1, "") + unit.format(2, '<target state="translated">fertig</target>'))
    else:
        unit = '<unit id="{}"><segment{}><source>one two three</source>{}</segment></unit>'
        content = xliff_2(unit.format(1, "", "") + unit.format(2, ' state="translated"', "<target>fertig</target>"))
    (path := tmp_path / "a.xlf").write_text(content)
    memory = write_tsv(tmp_path / "memory.tsv", [("one two three four", "a < b"), ("six six six", "c")])
    command = "test", "--model", trained, "--input", path, "--in-place", "--redraft", "--memory", memory
    s2s(*command)
    first = path.read_bytes()
    assert json.loads(s2s(*command, "--json").stdout)["total"]["from_model"] == 1
    assert path.read_bytes() == first

    unit, finished = etree.fromstring(first).iter("{*}trans-unit", "{*}unit")
    (match,) = unit.iter("{*}alt-trans", "{urn:oasis:names:tc:xliff:matches:2.0}match")
    assert [one.text for one in match] == ["one two three four", "a < b"]
    names = [etree.QName(one).localname for one in unit]
    if version == 1:
        assert (names, match.get("match-quality")) == (["source", "target", "note", "alt-trans"], "83%")
    else:
        assert (names, match.get("similarity")) == (["matches", "notes", "segment"], "83")
        assert match.get("ref") == "#" + unit[2].get("id")
    assert "".join(finished.itertext()) == "one two threefertig"
