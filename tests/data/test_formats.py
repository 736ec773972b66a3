import gzip
import json
import shutil

import pytest

import seq2seq
from helpers import SAMPLES, read_pairs, shared_data, toy_config
from seq2seq import InputError

EN_DE = {"source_lang": "en", "target_lang": "de"}
NAMES = sorted(path.name for path in SAMPLES.iterdir() if path.suffix not in (".en", ".de"))
EXPECTED = list(
    zip(*((SAMPLES / f"sample.{side}").read_text("utf-8").splitlines() for side in ("en", "de")), strict=True)
)


def tmx(*units, doctype="", attribute="xml:lang"):
    body = "".join(
        "<tu>" + "".join(f'<tuv {attribute}="{k}"><seg>{v}</seg></tuv>' for k, v in u.items()) + "</tu>" for u in units
    )
    return f'{doctype}<tmx version="1.4"><header srclang="*all*"/><body>{body}</body></tmx>'


def xliff(**files):
    body = "".join(
        f'<file source-language="en" target-language="{k}"><body>{v}</body></file>' for k, v in files.items()
    )
    return f'<xliff version="1.2">{body}</xliff>'


def unit(source, target, more=""):
    return f"<trans-unit><source>{source}</source><target>{target}</target>{more}</trans-unit>"


def po(language, body, header=""):
    return f'msgid ""\nmsgstr "Language: {language}\\n{header}"\n\n{body}'


def test_every_format_gives_the_same_token_store(tmp_path):
    def store(name, train):
        settings = {
            "data__valid": "none",
            "data__source_lang": "en",
            "data__target_lang": "de",
            "data__tokenizer": "bpe",
        }
        run = seq2seq.train(toy_config(tmp_path / name, data__train=train, train__max_steps=1, **settings))
        return {path.name: path.read_bytes() for path in (run.path / "data").iterdir() if path.name != "manifest.json"}

    expected = store("parallel", {"source": str(SAMPLES / "sample.en"), "target": str(SAMPLES / "sample.de")})
    assert len(NAMES) == 10
    for name in NAMES:
        assert store(name, SAMPLES / name) == expected, name


@pytest.mark.parametrize("name", [name for name in NAMES if name != "snt"])
def test_a_sample_as_it_is_compressed_from_windows_and_reversed(read, name):
    content = (SAMPLES / name).read_bytes()
    assert read(name, content, **EN_DE) == read(name.upper() + ".gz", gzip.compress(content), **EN_DE) == EXPECTED
    if name != "sample.xlsx":
        text = content.decode().replace("\n", "\r\n").replace('encoding="UTF-8"', 'encoding="UTF-16"')
        assert read(name, text.encode("utf-16"), **EN_DE) == EXPECTED
    if name not in ("sample.tsv", "sample.json"):  # which name no languages
        assert read(name, content, source_lang="de", target_lang="en") == [pair[::-1] for pair in EXPECTED]


@pytest.mark.parametrize(
    "text",
    [
        '{"en": "a", "de": "b", "id": 7}\n\n{"DE": "d", "en": "c"}',
        '[{"id": "x", "translation": {"de": "b", "en": "a"}}, {"translation": {"en": "c", "de": "d"}}]',
        json.dumps({"data": [{"src": "a", "tgt": "b"}, {"src": "c", "tgt": "d"}]}, indent=2),
        '[["a", "b"], ["c", "d"]]',
        '["a", "b"]\n["c", "d"]\n',
    ],
)
def test_json(read, text):
    assert read("a.json", text, **EN_DE) == [("a", "b"), ("c", "d")]


def test_a_json_array_on_one_huge_line_is_streamed(read):
    assert len(read("a.json", json.dumps([{"source": "é" * 50, "target": 1.5}] * 10_000))) == 10_000


def test_language_tags(read):
    memory = tmx({"EN-US": "color", "en-GB": "colour", "de_DE": "Farbe"}, attribute="lang")
    assert read("a.tmx", memory, source_lang="en_us", target_lang="de") == [("color", "Farbe")]
    with pytest.raises(InputError, match="several kinds of 'en': en-gb, en-us"):
        read("a.tmx", memory, **EN_DE)
    assert read("a.tmx", tmx({"en-GB": "x", "de": "y"}, {"en": "a", "de": "b"}), **EN_DE) == [("a", "b")]
    both = xliff(de=unit("a", "b"), fr=unit("a", "c"))
    assert read("a.xml", both, target_lang="fr") == [("a", "c")]
    with pytest.raises(InputError, match="these languages: de, en, fr"):
        read("a.xlf", both)


def test_inline_codes_keep_their_numbers_across_the_sides(read):
    bold, icon = '<bpt i="{0}" x="1">[</bpt>{1}<ept i="{0}">]</ept>', "<ph>img<sub>alt</sub></ph>"
    memory = tmx({"en": f"{bold.format(1, '<hi>a</hi>')} {icon}", "de": f"{icon} {bold.format(7, 'b')}"})
    assert read("a.tmx", memory, **EN_DE) == [("{1}a{2} {3}", "{3} {1}b{2}")]
    other = "<alt-trans><source>no</source><target>nein</target></alt-trans>"
    text = xliff(de=unit('{1} <x id="a"/><g id="b">c</g>', '<mrk><g id="b">d</g></mrk><x id="a"/> {1}', other))
    assert read("a.xlf", text) == [("{1} {2}{3}c{4}", "{3}d{4}{2} {1}")]


def test_entities_come_from_inside_the_file_only(read, tmp_path):
    units = {"en": "&name;", "de": "b"}
    assert read("a.tmx", tmx(units, doctype='<!DOCTYPE tmx [<!ENTITY name "a">]>'), **EN_DE) == [("a", "b")]
    (tmp_path / "secret").write_text("secret")
    outside = f'<!DOCTYPE tmx [<!ENTITY name SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    with pytest.raises(InputError, match="never read"):
        read("a.tmx", tmx(units, doctype=outside), **EN_DE)
    laughs = "".join(f'<!ENTITY {"name" if i == 12 else f"e{i + 1}"} "{f"&e{i};" * 10}">' for i in range(13))
    with pytest.raises(InputError):
        read("a.tmx", tmx(units, doctype=f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{laughs}]>'), **EN_DE)


def test_plural_forms_and_a_declared_charset(read):
    entry = 'msgid "one"\nmsgid_plural "many"\nmsgstr[0] "a"\nmsgstr[1] "b"\nmsgstr[2] ""\n'
    assert read("a.po", po("ru", entry)) == [("one", "a"), ("many", "b")]
    zero_first = "Plural-Forms: nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;\\n"
    assert read("a.po", po("ar", entry, zero_first)) == [("many", "a"), ("one", "b")]
    latin = po("de", 'msgid "a"\nmsgstr ""\n"Tü"\n"r\\nx"', "Content-Type: text/plain; charset=ISO-8859-1\\n")
    assert read("a.po", latin.encode("latin-1")) == [("a", "Tür x")]
    assert read("a.po", po("de", 'msgid "a\u2028b"\nmsgstr "c"')) == [("a b", "c")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "a" "de"}', "line 2: this is not valid JSON"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": ["a"], "de": "b"}', "line 2: .* stands where text should"),
        ("a.jsonl", '{"en": "\\ud83d", "de": "b"}', "line 1: an escape"),
        ("a.jsonl", '{"q": "a", "r": "b"}', "has the keys q, r.*--columns"),
        ("a.jsonl", '{"en": "%s"}' % ("a" * 3_000_000), "longer than the limit of 1 MB"),
        ("a.json", '[{"en": "a", "de": "b"},', "cut short"),
        ("a.json", '{"a":' * 100_000, "nested deeper than the limit"),
        ("a.tmx", tmx({"en": "<hi>" * 300 + "</hi>" * 300, "de": "b"}), "nested deeper than the limit of 256"),
        ("a.tmx", tmx({"en": "a" * 2_000_000, "de": "b"}), "longer than the limit of 1 MB"),
        ("a.tmx", tmx({"en": "a", "de": "b"})[:-20], "line 1: this is not well-formed XML"),
        ("a.tmx", tmx({"en": "a"}), "only one language: en"),
        ("a.tmx", "<html/>", "is not TMX"),
        ("a.tmx", "", "not well-formed"),
        ("a.xlf", xliff(fr=unit("a", "b")), "does not translate en to de. It has: en to fr"),
        ("a.po", po("de", 'msgid "a"\nnonsense'), "line 5: this is not valid in a gettext PO file"),
        ("a.po", po("fr", 'msgid "a"\nmsgstr "b"'), "does not translate en to de"),
    ],
    ids=range(16),
)
def test_a_bad_file_is_named(read, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(name, text, **EN_DE)


def test_a_folder_of_everything(tmp_path):
    folder = shutil.copytree(SAMPLES, tmp_path / "all")
    extras = {"README.txt": "Hello.", "logo.png": "", ".hidden.tsv": "a\tb", "fr.po": po("fr", 'msgid "a"\nmsgstr "b"')}
    for name, text in extras.items():
        (folder / name).write_text(text)
    assert read_pairs(folder, **EN_DE) == EXPECTED * 11
    assert read_pairs(folder / "snt", source_lang="ENU", target_lang="DEU") == EXPECTED
    (folder / "snt/other.enu.snt").write_text("alone")
    with pytest.raises(InputError, match=r"other\.enu\.snt has no partner"):
        read_pairs(folder / "snt", **EN_DE)


def test_a_folder_of_catalogues(tmp_path):
    for tag in ("pt", "pt_BR", "de"):
        (tmp_path / tag).mkdir()
        (tmp_path / tag / "app.po").write_text(po(tag, f'msgid "a"\nmsgstr "{tag}"'))
    assert [read_pairs(tmp_path, target_lang=tag) for tag in ("pt", "pt-br")] == [[("a", "pt")], [("a", "pt_BR")]]
    with pytest.raises(InputError, match="these languages: de, pt, pt_BR"):
        read_pairs(tmp_path)


@pytest.mark.parametrize(
    ("name", "languages", "count"),
    [
        ("formats/xliff/validators.de.xlf", "", 116),
        ("formats/xliff/validators.ja.xlf", "", 110),
        ("formats/xliff", "en ru", 110),
        ("formats/po/django.de.po", "", 125),
        ("formats/po", "en ru", 36),
        ("formats/po", "en zh", 125),
        ("formats/tmx/ImportTest1C.tmx", "en-gb ja", 3),
        ("formats/tmx/ImportTest1G.tmx", "", 3),
        ("formats/tmx/ImportTest1K.tmx", "fr en", 1),
        ("formats/tmx/ImportTest2A.tmx", "en fr", 7),
        ("tatoeba/cmn.txt", "", 24_818),
        ("g2p/vie_hanoi_train.tsv", "", 8000),
        ("snt", "ENU CHS", 1000),
    ],
)
def test_public_files(name, languages, count):
    settings = dict(zip(("source_lang", "target_lang"), languages.split(), strict=False))
    assert sum(all(pair) for pair in read_pairs(shared_data(name), **settings)) == count


def test_catalogues_are_not_mixed_across_languages(tmp_path):
    for name, tag in (("en", "en"), ("de", "de"), ("app.es", ""), ("br", "pt_BR"), ("pt", "pt_PT")):
        (tmp_path / f"{name}.po").write_text(po(tag, f'msgid "dog"\nmsgstr "{name}"'))
    assert read_pairs(tmp_path, **EN_DE) == [("dog", "de")]
    with pytest.raises(InputError, match="none from one into the other"):
        read_pairs(tmp_path, source_lang="de", target_lang="es")
    with pytest.raises(InputError, match="several kinds of 'pt'"):
        read_pairs(tmp_path, target_lang="pt")


def test_the_segments_states_and_tracked_changes_of_translation_tools(read):
    def segments(*texts):
        return "".join(f'<g id="p"><mrk mtype="seg" mid="{i}">{text}</mrk></g>' for i, text in enumerate(texts))

    edited = '<mrk mtype="x-sdl-deleted">Kater</mrk><mrk mtype="x-sdl-added">Katze</mrk>'
    more = f"<seg-source>{segments('cat', 'dog', 'cow')}</seg-source>"
    more += '<seg-defs xmlns="sdl"><seg id="2" conf="RejectedTranslation"/></seg-defs>'
    units = unit("cat dog cow", segments(edited, "", "Ku"), more) + unit('<g id="1">a</g>', '<g id="1"/>')
    units += unit("b", "b").replace("<trans-unit", '<trans-unit xmlns:mq="MQXliff" mq:status="NotStarted"')
    assert read("a.sdlxliff", xliff(de=units)) == [("cat", "Katze")]
