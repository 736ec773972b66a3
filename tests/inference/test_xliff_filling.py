"""Filling in XLIFF files."""

# ruff: noqa: E501

import re

import pytest
from lxml import etree

import seq2seq
from catalogues import before_and_after, fill, xliff_1, xliff_2
from helpers import read_pairs, s2s, shared_data, toy_config, write_tsv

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
def test_an_xliff_file_changes_only_in_its_untranslated_entries(taught, tmp_path, template):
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


def test_inline_elements_and_filters_are_kept_whatever_the_options(trained, tmp_path):
    content = re.sub("«.*?»", "", XLIFF_2).replace("six", "{{ a|b }}")
    target = fill(trained, tmp_path / "new.xlf", content)[0].read_text("utf-8").partition("<target>")[2]
    assert "{{ a|b }}" in target
    target = (
        fill(trained, tmp_path / "new.xlf", content, "--no-placeholders")[0].read_text("utf-8").partition("<target>")[2]
    )
    assert re.search('<pc id="1">.*</pc>', target)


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


REVIEW = ' state="needs-review-translation"'


def targets(path):
    """The content of each target, as XML. That of a near match does not count."""
    text = re.sub("<alt-trans.*?</alt-trans>", "", path.read_bytes().decode(), flags=re.S)
    return re.findall(r"<target[^>]*(?<!/)>(.*?)</target>", text, re.S)


@pytest.mark.parametrize(
    "unit",
    [
        '><source><ph id="1">en.png</ph></source><target state="final"><ph id="1">de.png</ph></target>',
        '><source><ph id="1">en.png</ph></source><target><ph id="1">de.png</ph></target>',
        '><source>one <x id="1"/></source><target state="translated"><x id="1"/></target>',
        '><source>one</source><target state="signed-off"/>',
        ' approved="yes"><source>one</source><target> </target>',
        ' xmlns:mq="MQXliff" mq:locked="locked"><source>one</source><target/>',
        ' xmlns:sdl="sdl"><source>one</source><seg-source><mrk mtype="seg" mid="1">one</mrk></seg-source><target><mrk mtype="seg" mid="1"/></target><sdl:seg-defs><sdl:seg id="1" locked="true"/></sdl:seg-defs>',
        '<segment state="final"><source><ph id="1"/></source><target><ph id="2"/></target></segment>',
        '<segment state="reviewed"><source>one</source><target/></segment>',
    ],
)
def test_a_finished_entry_is_never_changed(untrained, tmp_path, unit):
    is_2 = unit.startswith("<segment")
    content = xliff_2(f'<unit id="1">{unit}</unit>') if is_2 else xliff_1(f'<trans-unit id="1"{unit}</trans-unit>')
    assert fill(untrained, tmp_path / "new.xlf", content)[0].read_text() == content


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_line_breaks_and_tabs_are_kept(untrained, tmp_path, newline):
    memory = write_tsv(
        tmp_path / "memory.tsv",
        [(word, word.upper()) for word in ("One.", "two", "Six", "five", "a", "long " * 8 + "b c")],
    )
    source = "One.\ntwo\n\n five\na&#13;\nSix\u2028Six\n" + "long " * 8 + "b\nc\t"
    content = xliff_1(f'<trans-unit id="1"><source xml:space="preserve">{source}</source></trans-unit>')
    output, _ = fill(untrained, tmp_path / "new.xlf", content.replace("\n", newline), "--memory", memory)
    assert targets(output) == [f"ONE.\nTWO\n\n FIVE\nA&#13;\nSIX\u2028SIX\n{'LONG ' * 8}B C\t".replace("\n", newline)]
    assert b'<target xml:space="preserve"' in output.read_bytes()


@pytest.mark.parametrize("declaration", ['<?xml version="1.0" encoding="UTF-8"?>', ""])
def test_the_encoding_of_another_input_does_not_leak_in(taught, tmp_path, declaration):
    (terms := tmp_path / "terms.csv").write_bytes("English;German\r\ntwo;zwö\r\n".encode("cp1252"))
    content = xliff_1('<trans-unit id="1"><source>one two</source><note>schön</note></trans-unit>', declaration)
    output, _ = fill(taught, tmp_path / "new.xlf", content, "--glossary", terms, "--encoding=windows-1252")
    assert "zwö" in etree.parse(output).findtext(".//{*}target")


@pytest.mark.parametrize(("given", "tag"), [("de", "de"), ("pt_BR", "pt-BR"), ("German", "de"), (None, "und")])
def test_version_2_gets_the_target_language_that_it_needs(untrained, tmp_path, given, tag):
    content = xliff_2('<unit id="1"><segment><source>one</source></segment></unit>', 'srcLang="en"')
    output, log = fill(untrained, tmp_path / "new.xlf", content, *([f"--target-lang={given}"] if given else []))
    assert etree.parse(output).getroot().get("trgLang") == tag
    assert ("--target-lang" in log) == (given is None)


@pytest.mark.parametrize("model", ["taught", "untrained"])
@pytest.mark.parametrize(
    "kept",
    [
        '<sm id="m" translate="no"/>six &amp; <ph id="1"/>five<em startRef="m"/>',
        '<mrk id="m" translate="no">six five</mrk>',
        '<cp hex="0007"/>',
    ],
)
def test_what_version_2_protects_is_kept(request, model, tmp_path, kept):
    content = xliff_2(
        f'<unit id="1"><segment><source>one {kept} <mrk id="t" type="term">two</mrk></source></segment></unit>'
    )
    (target,) = targets(fill(request.getfixturevalue(model), tmp_path / "new.xlf", content)[0])
    assert kept in target


def test_a_protected_stretch_may_span_segments(taught, tmp_path):
    content = xliff_2(
        '<unit id="1"><segment><source>one two <sm id="m" translate="no"/>three</source></segment>'
        '<segment><source>four</source></segment><ignorable><source> <em startRef="m"/></source></ignorable>'
        "<segment><source>six one</source></segment></unit>"
    )
    output, _ = fill(taught, tmp_path / "new.xlf", content)
    assert targets(output) == [
        'eins zwei <sm id="m" translate="no"/>three',
        "four",
        ' <em startRef="m"/>',
        "sechs eins",
    ]


def test_segments_that_share_a_pair_of_codes_are_filled_together_or_not_at_all(untrained, tmp_path):
    content = xliff_2(
        '<unit id="1"><segment><source>one <sc id="1"/></source></segment>'
        '<segment><source>{n, plural, other {two}}<ec startRef="1"/></source></segment></unit>'
    )
    assert fill(untrained, tmp_path / "new.xlf", content)[0].read_text() == content


@pytest.mark.parametrize("old", ["", '<target state="new"/>', '<target state="new">one two. six</target>'])
def test_a_target_is_segmented_like_its_seg_source(taught, tmp_path, old):
    marks = '<g id="1"><mrk mtype="seg" mid="1">{}</mrk></g> <x id="2"/><mrk mtype="seg" mid="2">{}</mrk>'
    before, after = before_and_after(
        xliff_1(
            f'<trans-unit id="1"><source><g id="1">one two</g> <x id="2"/>six one</source><seg-source>{marks.format("one two", "six one")}</seg-source>'
            f"«{old}|<target{REVIEW}>{marks.format('eins zwei', 'sechs eins')}</target>»</trans-unit>"
        )
    )
    assert fill(taught, tmp_path / "new.xlf", before)[0].read_text() == after


@pytest.mark.parametrize(
    ("source", "match", "used"),
    [
        ('one <ph id="1"/> <ph id="2"/>', "{2} Treffer {1}", True),
        ('one <ph id="1" canReorder="firstNo"/> <ph id="2" canReorder="no"/>', "{2} Treffer {1}", False),
        ('one <sc id="1"/> <ec startRef="1"/>', "{2} Treffer {1}", False),
        ('one <pc id="1"> </pc>', "{2} Treffer {1}", False),
        ('one <ph id="1"/> <ph id="2"/>', "Treffer {1}", False),
    ],
)
def test_a_match_is_used_only_with_its_codes_in_a_valid_order(taught, tmp_path, source, match, used):
    memory = write_tsv(tmp_path / "memory.tsv", [("one {1} {2}", match)])
    content = xliff_2(f'<unit id="1"><segment><source>{source}</source></segment></unit>')
    (target,) = targets(fill(taught, tmp_path / "new.xlf", content, "--memory", memory)[0])
    assert ("Treffer" in target) == used


def test_a_file_with_no_declaration_stays_utf8_beside_a_memory_that_is_not(untrained, tmp_path):
    (memory := tmp_path / "memory.tsv").write_text("café\tKäffchen\n", "cp1252")
    content = xliff_1('<trans-unit id="1"><source>café</source></trans-unit>', '<?xml version="1.0"?>')
    output, _ = fill(untrained, tmp_path / "new.xml", content, "--memory", memory, "--encoding=windows-1252")
    assert targets(output) == ["Käffchen"]
