import gzip
import json
import shutil

import pytest

import seq2seq
from helpers import SAMPLES, read_pairs, s2s, shared_data, toy_config
from seq2seq import InputError
from seq2seq.config.settings import CorpusSettings, ReadingSettings
from seq2seq.data.corpus import Corpus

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
    assert len(NAMES) >= 11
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
    assert read_pairs(folder, **EN_DE) == EXPECTED * (len(NAMES) + 1)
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


def in_one_object(shape, pairs):
    """Return the pairs as pandas' `to_json` writes them with this orient, or in another usual shape."""
    records = [{"en": source, "de": target} for source, target in pairs]
    index = list(range(len(pairs)))
    fields = [{"name": "index", "type": "integer"}, {"name": "en", "type": "string"}, {"name": "de", "type": "string"}]
    shapes = {
        "columns": {key: {i: record[key] for i, record in enumerate(records)} for key in ("en", "de")},
        "index": dict(enumerate(records)),
        "labelled index": {f"row {i}": record for i, record in enumerate(records)},
        "split": {"columns": ["en", "de"], "index": index, "data": pairs},
        "table": {"schema": {"fields": fields}, "data": [{"index": i, **one} for i, one in enumerate(records)]},
        "records": records,
        "values": pairs,
        "lists": {key: [record[key] for record in records] for key in ("en", "de")},
        "wrapped": {"version": 1, "data": records},
        "map": dict(pairs),
    }
    return json.dumps(shapes[shape])


@pytest.mark.parametrize("count", [2, 3000])
@pytest.mark.parametrize(
    "shape", ["columns", "index", "labelled index", "split", "table", "records", "values", "lists", "wrapped", "map"]
)
def test_a_table_in_one_json_value_of_any_size(read, shape, count):
    pairs = [(f"{'dog ' * 50}{i}", f"{'Hund ' * 50}{i}") for i in range(count)]
    settings = EN_DE if shape in ("records", "wrapped") else {}  # whose keys are in no order
    assert read("a.json", in_one_object(shape, pairs), **settings) == pairs


@pytest.mark.parametrize("shape", ["columns", "index", "split", "lists", "map"])
def test_the_columns_of_one_json_object_by_number(read, shape):
    assert read("a.json", in_one_object(shape, EXPECTED), columns="2,1") == [pair[::-1] for pair in EXPECTED]


def test_a_map_is_told_from_a_record_and_from_a_file_of_keys(read):
    labels = {"Source": "Quelle", "Target": "Ziel", "Open file": "Datei öffnen", "Close": "Schließen"}
    assert read("a.json", json.dumps(labels)) == list(labels.items())
    assert read("a.json", '{"en": "dog", "de": "Hund", "split": "train"}', **EN_DE) == [("dog", "Hund")]
    with pytest.raises(InputError, match="may be one record, or a map"):
        read("a.json", '{"Source": "Quelle", "Target": "Ziel", "Close": "Schließen"}')
    with pytest.raises(InputError, match=r"maps names such as 'menu\.open'.*--columns 1,2"):
        read("a.json", '{"menu.open": "Öffnen", "menu.close": "Schließen"}')


def test_a_json_object_past_its_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("seq2seq.data.readers.json_values.MAX_OBJECT_BYTES", 2 * 10**6)
    with pytest.raises(InputError, match=r"limit of 2 MB for that\. Save it as JSON Lines"):
        read("a.json", json.dumps({"data": [["dog", "Hund"]] * 200_000}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"en": "a", "de": "b"} | {f"k{i}": "" for i in range(2000)}) + "\n{}", "limit of 1,000 keys"),
        ('{"en": ["a", "b"], "de": ["c"]}', "unequal length.*en has 2, de has 1"),
        ('{"train": [["a", "b"]], "test": [["c", "d"]]}', "several lists of records: train, test"),
    ],
    ids=range(3),
)
def test_json_that_is_no_table_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read("a.json", text, **EN_DE)


def tbx(version, *concepts):
    """A concept has a list of terms for each language. A term may have its status after a colon."""
    root, entry, section = ("martif", "termEntry", "langSet") if version == 2 else ("tbx", "conceptEntry", "langSec")

    def term(written):
        text, _, status = written.partition(":")
        note = f'<termNote type="administrativeStatus">{status}Term-admn-sts</termNote>' if status else ""
        if version == 3:
            return f"<termSec><term>{text}</term>{note}</termSec>"
        return (
            f"<ntig><termGrp><term>{text}</term>{note}</termGrp></ntig>" if note else f"<tig><term>{text}</term></tig>"
        )

    body = ""
    for concept in concepts:
        sections = (f'<{section} xml:lang="{k}">{"".join(map(term, v))}</{section}>' for k, v in concept.items())
        body += f'<{entry}><descrip type="definition">An animal</descrip>{"".join(sections)}</{entry}>'
    namespace = ' xmlns="urn:iso:std:iso:30042:ed-2"' if version == 3 else ""
    return f'<?xml version="1.0"?>\n<{root}{namespace} xml:lang="en"><text><body>{body}</body></text></{root}>'


@pytest.mark.parametrize("name", ["b.tbx", "b.xml"])
def test_a_run_that_began_without_a_termbase_in_its_folder_goes_on_without(tmp_path, name):
    (tmp_path / "a.tsv").write_text("cat\tKatze\n")
    where = CorpusSettings(path=tmp_path)
    digest = Corpus(where, ReadingSettings()).digest
    (tmp_path / name).write_text(tbx(2, {"en": ["dog"], "de": ["Hund"]}))
    corpus = Corpus(where, ReadingSettings())
    assert corpus.digest != digest
    corpus.read_as_before(digest)
    assert (corpus.digest, corpus.files) == (digest, [tmp_path / "a.tsv"])


@pytest.mark.parametrize("name", ["a.tbx", "a.xml"])
@pytest.mark.parametrize("version", [2, 3])
def test_a_termbase(read, name, version):
    dog = {"de": ["Köter:deprecated", "Rüde:admitted", "Hund:preferred"], "en-US": ["dog"]}
    text = tbx(version, dog, {"en-US": ["yak"]}, {"en-US": ["<hi>cat</hi>", "kitty"], "de": ["Katze"]})
    assert read(name, text) == [("dog", "Hund"), ("dog", "Rüde"), ("cat", "Katze"), ("kitty", "Katze")]
    assert read(name, text, source_lang="de")[0] == ("Köter", "dog")
    with pytest.raises(InputError, match="more than the limit of 100 texts in one language"):
        read(name, tbx(version, {"en": ["a"] * 101, "de": ["b"]}))


def test_every_region_of_a_language_can_be_taken(read):
    units = [{"en-GB": "colour", "de": "Farbe"}, {"en-US": "fall", "de": "Herbst"}]
    units += [{"en-GB": "lorry", "en-US": "truck", "de": "Lkw"}, {"en-GB": "dog", "en-US": "dog", "de": "Hund"}]
    expected = [("colour", "Farbe"), ("fall", "Herbst"), ("lorry", "Lkw"), ("truck", "Lkw"), ("dog", "Hund")]
    with pytest.raises(InputError, match=r"or 'en-\*' to take them all"):
        read("a.tmx", tmx(*units), **EN_DE)
    assert read("a.tmx", tmx(*units), source_lang="en-*") == expected
    assert read("a.tmx", tmx(*units), source_lang="de", target_lang="EN_*") == [pair[::-1] for pair in expected]
    both = xliff(**{"pt-BR": unit("bus", "ônibus"), "pt-PT": unit("bus", "autocarro"), "de": unit("bus", "Bus")})
    assert read("a.xlf", both, target_lang="pt-*") == [("bus", "ônibus"), ("bus", "autocarro")]


def folder_of(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    return tmp_path


@pytest.mark.parametrize(
    ("source", "target", "settings"),
    [
        ("train.src", "train.tgt", {}),
        ("train.src", "train.trg", EN_DE),
        ("train.source", "train.target", {}),
        ("src-train.txt", "tgt-train.txt", {}),
        ("train_source.txt", "train_target.txt", {}),
        ("train.en-de.src.tok", "train.en-de.tgt.tok", {}),
        ("source/a.txt", "target/a.txt", {}),
        ("en/train.txt", "de/train.txt", EN_DE),
        ("en_US/news/a", "de_DE/news/a", EN_DE),
        ("en/train.en", "de/train.de", EN_DE),
        ("english.txt", "german.txt", EN_DE),
        ("train_en.txt", "train_de.txt", {"source_lang": "en"}),
        ("hsb.train", "de.train", {"source_lang": "hsb", "target_lang": "de"}),
    ],
)
def test_files_whose_names_differ_by_a_side_or_a_language_are_parallel(tmp_path, source, target, settings):
    others = {"README.md": "Hello", "en/index.html": "<p>", "de/index.html": "<p>", "info.json": '{"name": "pets"}'}
    folder = folder_of(tmp_path, {source: "a dog\na cat\n", target: "ein Hund\neine Katze\n", **others})
    assert read_pairs(folder, **settings) == [("a dog", "ein Hund"), ("a cat", "eine Katze")]


def test_folders_of_languages_need_a_direction(tmp_path):
    folder = folder_of(tmp_path, {"en/a.txt": "dog", "de/a.txt": "Hund", "fr/a.txt": "chien"})
    assert read_pairs(folder, source_lang="fr", target_lang="de") == [("chien", "Hund")]
    with pytest.raises(InputError, match=r"these languages: de, en, fr\. Choose two"):
        read_pairs(folder)


def test_tables_whose_names_differ_by_a_language_are_not_parallel(tmp_path):
    folder = folder_of(tmp_path, {"deu.txt": "dog\tHund\n", "fra.txt": "dog\tchien\n"})
    assert read_pairs(folder) == [("dog", "Hund"), ("dog", "chien")]


def test_a_folder_of_many_files_is_summed_up(tmp_path):
    folder = folder_of(tmp_path / "po", {f"app{i}/de.po": po("de", f'msgid "a{i}"\nmsgstr "b"') for i in range(30)})
    (line,) = s2s("check", "--data", folder, "--source-lang", "en").stderr.splitlines()
    assert line.endswith("and 10 more (en to de).")
    folder = folder_of(tmp_path / "csv", {f"{i}.csv": "en,de\ndog,Hund\n" for i in range(30)})
    lines = s2s("check", "--data", folder).stderr.splitlines()
    assert len(lines) == 5
    assert "in 30 files in all: line 1 is taken as a header" in lines[-1]
