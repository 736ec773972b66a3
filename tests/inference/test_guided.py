"""Placeholders, glossaries and memories, on plain text and in catalogues. «a|b» is a before filling, and b after."""

# ruff: noqa: E501

import random
import re
import shutil
import subprocess

import polib
import pytest
from lxml import etree

import seq2seq
from helpers import NUMBERS, read_pairs, s2s, shared_data, toy_config, toy_pairs, write_tsv
from seq2seq.data.glossary import Glossary, appears
from seq2seq.data.marks import MARKERS
from seq2seq.data.placeholders import Placeholders

HEADER = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset={}\\n"\n"Plural-Forms: {};\\n"\n\n'
GERMAN = "nplurals=2; plural=n != 1"
RUSSIAN = "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2"


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """The toy language with placeholders between its words."""
    folder, chance, pairs = tmp_path_factory.mktemp("taught"), random.Random(0), []
    for pair in toy_pairs(1500, lengths=(1, 5)):
        sides = [side.split() for side in pair]
        for placeholder in chance.sample(["%s", "{a}", "%(n)d"], chance.randint(0, 2)):
            place = chance.randint(0, len(sides[0]))
            for side in sides:
                side.insert(place, placeholder)
        pairs.append(tuple(map(" ".join, sides)))
    settings = {"train__max_steps": 700, "train__warmup_steps": 30, "model__dropout": 0, "train__log_every": 100}
    tokenizer, train = {"type": "bpe", "vocab_size": 340}, write_tsv(folder / "marked.tsv", pairs)
    return seq2seq.train(toy_config(folder, data__train=train, data__tokenizer=tokenizer, **settings)).path


def translate(model, lines, *options):
    return s2s("test", "--model", model, *options, input="\n".join(lines) + "\n").stdout.splitlines()


def fill(model, path, content, *options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    result = s2s("test", "--model", model, "--input", path, "--output", output := path.with_stem("filled"), *options)
    return output, result.stderr


@pytest.mark.parametrize(
    "placeholder",
    [
        *("%s", "%(name)s", "%1$d", "%-5.2f", "%lld", "%@", "%%", "%1", "%name%", "%{a}", "%<PRIu64>", "${a}", "$a"),
        *(
            "{}",
            "{0}",
            "{0:N2}",
            "{a.b!r}",
            "{{ limit }}",
            "{% if a %}",
            "<b>",
            "</b>",
            "<1>",
            '<a href="%(url)s">',
            "&nbsp;",
        ),
    ],
)
def test_the_usual_placeholders_are_found_whole(placeholder):
    assert Placeholders().find(f"a {placeholder}, b") == [placeholder]


def test_ordinary_text_has_none():
    assert Placeholders().find("50% of $5 is < 3 & > 2 {or so}, &quot;100 % sure&quot;") == []


@pytest.mark.parametrize("markers", [MARKERS, []])
def test_masking_can_be_undone(markers):
    chance = random.Random(0)
    for _ in range(500):
        text = "".join(
            chance.choices(["a", " ", "7", "102", "%s", "{x}", "<b>", ".", "\ufdd0", "é"], k=chance.randrange(30))
        )
        masked = Placeholders().mask(text, markers)
        assert masked.restore(masked.text) == text


def test_a_taught_model_puts_new_placeholders_in_their_places(taught):
    lines = ["one {{ first }} two three", "%(count)i four five <br/>", "six :user one", "two two"]
    expected = [" ".join(NUMBERS.get(word, word) for word in line.split()) for line in lines]
    assert translate(taught, lines, "--protect", ":[a-z]+") == expected
    assert not set("".join(translate(taught, lines, "--nbest=5"))) & set(MARKERS)


@pytest.mark.parametrize("beam", [1, 5])
def test_even_noise_keeps_placeholders_and_their_order(untrained, beam):
    lines = [
        "one %s two %d",
        "<b>one</b> and <i>{x}</i>",
        "%(a)s%(b)s",
        "2 of {n} 3",
        "six 100%% " + " ".join(["%s"] * 5),
    ]
    result = s2s("test", "--model", untrained, "--placeholders", f"--beam={beam}", input="\n".join(lines))
    assert "untranslated" not in result.stderr
    for line, output in zip(lines, result.stdout.splitlines(), strict=True):
        assert sorted(Placeholders().find(output)) == sorted(Placeholders().find(line))
        assert re.findall("%[sd]|<[^>]*>", output) == re.findall("%[sd]|<[^>]*>", line)


def test_a_line_whose_placeholders_cannot_be_kept_is_copied_and_counted(trained):
    lines = ["one two three", "one {n, plural, one {a} other {b}}", "one %s %s %s %s two"]
    result = s2s("test", "--model", trained, "--placeholders", "--max-length=3", input="\n".join(lines))
    assert result.stdout.splitlines() == ["eins zwei drei", *lines[1:]]
    assert "2 of 3 lines stay untranslated" in result.stderr


def test_a_line_of_nothing_but_placeholders_is_copied(untrained):
    assert translate(untrained, ["%s: {a}", "...", ""], "--placeholders") == ["%s: {a}", "...", ""]


def test_terms_are_whole_words_and_the_longer_wins():
    glossary = Glossary([("file", "Datei"), ("file name", "Dateiname"), ("US", "USA"), ("狗", "dog"), ("file", "Akte")])
    assert glossary.required("File name of us, profile") == [("Dateiname",)]
    assert glossary.required("a file, a FILE in the US 小狗跑") == [("Datei", "Akte"), ("USA",), ("dog",)]
    assert [appears(["rot"], text) for text in ("Rot ist", "ist rot.", "ist Rot", "rote")] == [True, True, False, False]


def test_a_glossary_is_followed_and_leaves_other_lines_alone(trained, tmp_path):
    glossary = write_tsv(tmp_path / "terms.tsv", [("two", "zwo"), ("five six", "elf Stück"), ("one", "eins")])
    lines = ["one two three", "four five six", "three one four"]
    first, second, third = translate(trained, lines, "--glossary", glossary)
    assert {"eins", "zwo"} <= set(first.split())
    assert " elf Stück " in f" {second} "
    assert third == "drei eins vier"


def test_the_memory_wins_unless_its_placeholders_differ(taught, tmp_path):
    memory = write_tsv(tmp_path / "memory.tsv", [("one two", "Zwölf"), ("one two", "später"), ("three %s", "drei")])
    outputs = translate(taught, ["one  two", "one two three", "three %s"], "--memory", memory, "--placeholders")
    assert outputs == ["Zwölf", "eins zwei drei", "drei %s"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("iso-8859-1", "\n")])
def test_a_po_file_changes_only_in_its_gaps(taught, tmp_path, encoding, newline):
    template = HEADER.format(encoding.removesuffix("-sig"), GERMAN) + (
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
    output, _ = fill(taught, tmp_path / "new.po", HEADER.format("utf-8", RUSSIAN) + entry)
    assert polib.pofile(output)[0].msgstr_plural == dict.fromkeys(range(3), "%d zwei sechs")
    old = tmp_path / "old.po"
    old.write_text(
        HEADER.format("utf-8", RUSSIAN)
        + 'msgid "%d a"\nmsgid_plural "%d as"\n'
        + "".join(f'msgstr[{i}] "%d f{i}"\n' for i in range(3))
    )
    output, _ = fill(taught, tmp_path / "new.po", re.sub('"%d f."', '""', old.read_text()), "--memory", old)
    assert polib.pofile(output)[0].msgstr_plural == {i: f"%d f{i}" for i in range(3)}


XLIFF_1 = """<?xml version='1.0'?>
<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:1.2" version="1.2"><x:file source-language="en" target-language="de">
<x:body><!-- é <a> -->
 <x:trans-unit id="1"><x:source>one</x:source><x:target><![CDATA[mine]]> &quot;</x:target></x:trans-unit>
 <x:trans-unit id="2" translate="no"><x:source>two</x:source></x:trans-unit>
 <x:trans-unit id="3">
  <x:source>one <x:ph id="1">&lt;br&gt;</x:ph> two</x:source>«|
  <x:target state="needs-review-translation">eins <x:ph id="1">&lt;br&gt;</x:ph> zwei</x:target>»
  <x:note a='>'/>
 </x:trans-unit>
 <x:trans-unit id="4"><x:source>six one|six two</x:source><x:target «state='new'/>|state="needs-review-translation">sechs eins|sechs zwei</x:target>»</x:trans-unit>
 <x:trans-unit id="5"><x:source>one two</x:source><x:seg-source><x:mrk mtype="seg" mid="1">one two</x:mrk></x:seg-source>
 <x:target«| state="needs-review-translation"»><x:mrk mtype="seg" mid="1"«/>|>eins zwei</x:mrk>»</x:target></x:trans-unit>
</x:body></x:file></x:xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="de"><file id="f">
<unit id="1"><segment«| state="translated" subState="s2s:needs-review"»><source>one <pc id="1"> two </pc> six</source>«|<target>eins <pc id="1"> zwei </pc> sechs</target>»</segment></unit>
</file></xliff>"""


@pytest.mark.parametrize("template", [XLIFF_1, XLIFF_2], ids=["1.2", "2.0"])
def test_an_xliff_file_changes_only_in_its_gaps(taught, tmp_path, template):
    before, after = (re.sub(r"«(.*?)\|(.*?)»", side, template, flags=re.S) for side in (r"\1", r"\2"))
    output, _ = fill(taught, tmp_path / "new.xlf", before)
    assert output.read_text("utf-8") == after
    assert [target for _, target in read_pairs(output)] == ['mine "'] * (
        template == XLIFF_1
    )  # drafts are not trained on


def test_a_catalogue_of_other_languages_is_refused(tmp_path):
    run = seq2seq.train(toy_config(tmp_path, train__max_steps=1, data__target_lang="fr"))
    (tmp_path / "new.xlf").write_text(re.sub("«.*?»", "", XLIFF_2))
    assert "from en into de" in s2s("test", "--model", run.path, "--input", tmp_path / "new.xlf", status=2).stderr


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")
@pytest.mark.parametrize("language", ["de", "ru_RU", "zh_Hans"])
def test_djangos_catalogue_passes_msgfmt(trained, tmp_path, language):
    catalogue = polib.pofile(shared_data(f"formats/po/django.{language}.po"))
    for entry in catalogue[::2]:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    output, log = fill(trained, tmp_path / "new.po", str(catalogue))
    subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "out.mo", output], check=True)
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
        'msgctxt "a"\nmsgid "one"\nmsgstr "«|A»"\n\nmsgctxt "b"\nmsgid "one"\nmsgstr "«|B\\t%2$s»"\n\n'
        'msgid "One"\nmsgid_plural "%d ones"\nmsgstr[0] "«|%d f0»"\nmsgstr[1] "«|%d f1»"\nmsgstr[2] "«|%d  f2»"\n'
    )
    new, old = (HEADER.format("utf-8", RUSSIAN) + re.sub(r"«(.*?)\|(.*?)»", side, entries) for side in (r"\1", r"\2"))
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
def test_what_a_po_entry_has_beside_text_is_kept(trained, tmp_path, flags, source, kept):
    output, log = fill(trained, tmp_path / "new.po", f'#, {flags}\nmsgid "{source}"\nmsgstr ""\n')
    assert "Filled 1 of 1" in log
    assert [part for part in kept if part not in output.read_text("utf-8").partition("msgstr")[2]] == []


def test_inline_elements_and_filters_are_kept_whatever_the_options(trained, tmp_path):
    content = re.sub("«.*?»", "", XLIFF_2).replace("six", "{{ a|b }}")
    target = fill(trained, tmp_path / "new.xlf", content)[0].read_text("utf-8").partition("<target>")[2]
    assert "{{ a|b }}" in target
    target = (
        fill(trained, tmp_path / "new.xlf", content, "--no-placeholders")[0].read_text("utf-8").partition("<target>")[2]
    )
    assert re.search('<pc id="1">.*</pc>', target)


def test_a_term_may_hold_digits_and_signs(trained, tmp_path):
    glossary = write_tsv(tmp_path / "terms.tsv", [("two", "K2"), ("one", "R&D")])
    (output,) = translate(trained, ["one %s two"], "--glossary", glossary, "--placeholders")
    assert [part for part in ("K2", "R&D", "%s") if part not in output] == []


def test_symfonys_catalogue_keeps_its_placeholders(trained, tmp_path):
    tree = etree.parse(shared_data("formats/xliff/validators.de.xlf"))
    for target in list(tree.iter("{*}target"))[::2]:
        target.text = ""
    output, _ = fill(trained, tmp_path / "new.xlf", etree.tostring(tree))
    for old, new in zip(tree.iter("{*}target"), etree.parse(output).iter("{*}target"), strict=True):
        if old.text:
            assert etree.tostring(new) == etree.tostring(old)
        else:
            assert new.get("state") == "needs-review-translation"
            assert sorted(re.findall("{{.*?}}", new.text)) == sorted(re.findall("{{.*?}}", new.getprevious().text))
