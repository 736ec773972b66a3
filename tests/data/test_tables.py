import json

import pytest

import seq2seq
from helpers import changed, checkpoint_steps, s2s, toy_config, toy_pairs, write_lines
from seq2seq import InputError
from seq2seq.config.settings import CorpusSettings, ReadingSettings
from seq2seq.data.corpus import Corpus, Skips
from table_files import FORMS, saved_as, workbook

BODY, PAIRS = "a dog\tein Hund\na cat\teine Katze\n", [("a dog", "ein Hund"), ("a cat", "eine Katze")]


def with_column(before, after=""):
    return "".join(f"{before.format(i)}{line}{after}\n" for i, line in enumerate(BODY.splitlines()))


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (BODY, {}),
        (with_column("", "\tCC-BY"), {}),
        (with_column("\t"), {}),
        ("\n\t\n" + BODY.replace("\n", "\n\n\t\n"), {}),
        ("My phrases\n" + BODY, {}),
        ("My phrases\t\n\t\n" + BODY, {}),
        *(
            (f"{header}\n{BODY}", {})
            for header in ("en\tde", "SOURCE\tTarget ", "English (US)\tDeutsch", "src_text\ttgt_text")
        ),
        ("My phrases\t\nExported:\ttoday\n\nen\tde\n" + BODY, {}),
        ("Phrases\tby us\tin May\nen\tde\n" + BODY, {}),
        ("Exported:\ttoday\nEnglish\tGerman\n" + BODY, {}),
        (("en\tde\n" + BODY).replace("Hund\n", "Hund\nen\tde\n"), {}),
        ("id\tEnglish\tGerman\tnotes\n" + with_column("{}\t", "\tfine"), {}),
        ("\tsource\ttarget\n" + with_column("{}\t"), {}),
        ("fr\ten_US\tde-DE\n" + with_column("non\t"), {"source_lang": "en", "target_lang": "de"}),
        ("xx\tqaa\tqab\n" + with_column("non\t"), {"source_lang": "qaa", "target_lang": "qab"}),
        ("Titel\n\nNr\tFrage\tAntwort\n" + with_column("{}\t"), {"columns": ["frage", "Antwort"]}),
        (with_column("{}\t"), {"columns": [2, 3]}),
    ],
)
@pytest.mark.parametrize("form", ["txt", ",", ";", "xlsx"])
def test_titles_headers_and_other_columns(read, text, settings, form):
    if form == "xlsx":
        assert read("a.xlsx", workbook(one=[line.split("\t") for line in text.splitlines()]), **settings) == PAIRS
    else:
        assert read(*(("a.txt", text) if form == "txt" else ("a.CSV", text.replace("\t", form))), **settings) == PAIRS


def test_the_log_says_what_was_taken_as_a_header(read, caplog):
    caplog.set_level("INFO")
    assert read("a.tsv", "Phrases\ntarget\tsource\n" + BODY) == [pair[::-1] for pair in PAIRS]
    assert "line 1 is taken as a title; line 2 is taken as a header (target, source)" in caplog.text


@pytest.mark.parametrize("first", ["English\tEnglisch", "word\tWort", "no\tno", "Hund\tdog\nes\tit", "en\tɑ̃"])
def test_a_word_list_has_no_header(read, first):
    assert len(read("a.tsv", f"{first}\n{BODY}")) == first.count("\n") + 3


@pytest.mark.parametrize(
    "rows",
    [
        [('"Hi', "Hallo"), ("x", "y"), ("five", '5"')],
        [("a", "b"), ('"Hello."', '"Hallo."'), ("c", "d")],
        [('"Who?" "Me."', '"Wer?"'), ("c", "d")],
        [("quote", '"'), ("c", "d"), ("again", '"')],
    ],
)
def test_a_quote_in_plain_tsv_is_text_and_swallows_nothing(read, rows):
    assert read("a.tsv", "".join(f"{a}\t{b}\n" for a, b in rows)) == rows


def test_commas_in_the_text_of_a_file_with_semicolons(read):
    assert read("a.csv", "Yes, sir;Ja\nNo;Nein, danke\n") == [("Yes, sir", "Ja"), ("No", "Nein, danke")]
    assert read("a.csv", 'yes, "ja, gern"\nno, nein\n') == [("yes", "ja, gern"), ("no", "nein")]


@pytest.mark.parametrize(
    ("name", "text", "settings", "message"),
    [
        ("a.csv", "a,b;c\nd;e,f\n", {}, "ambiguous.*commas or between semicolons"),
        ("a.csv", "a,b\nYes, sir,Ja\nc,d\n", {}, "line 2: there are 3 cells, where other rows have 2"),
        ("a.csv", 'a,b\n"open,c\nd,"e"\n', {}, "line 2: a cell begins with a quote"),
        ("a.txt", "one side\nonly\n", {}, "only one column.*--source and --target"),
        ("a.tsv", with_column("{}\t"), {}, "column 1 holds only numbers.*--columns"),
        ("a.tsv", "en\tde\tfr\n" + with_column("", "\tx"), {}, "these languages: de, en, fr"),
        ("a.tsv", "en\tde\n" + BODY, {"target_lang": "fr"}, "no language 'fr'. It has: de, en"),
        ("a.tsv", BODY, {"columns": [1, 3]}, "has 2 columns, but data.columns asks for column 3"),
        ("a.tsv", BODY, {"columns": ["x", "y"]}, "no header row with 'x' and 'y'"),
        ("a.xlsx", BODY, {}, "cannot be read as an .xlsx workbook"),
        ("a.xls", BODY, {}, "Save it as .xlsx"),
    ],
)
def test_an_ambiguity_is_named(read, name, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(name, text, **settings)


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("r.tsv", "en\tde\n1\tdog\tHund\n", {}),
        ("pandas.csv", "Unnamed: 0,sentence,rendering\n0,dog,Hund\n", {}),
        ("a.csv", "de,source\nHund,dog\n", {}),
        ("a.csv", "target,en\nHund,dog\n", {}),
        ("a.csv", "No,English,German\n1,dog,Hund\n", {}),
        ("a.csv", "en,id\ndog,Hund\n", {}),
        ("a.csv", "text,translation\ndog,Hund\n", {}),
        ("a.csv", "English,Hmong\nHund,dog\n", {"source_lang": "hmn", "target_lang": "en"}),
        ("a.json", '{"columns": ["de", "en"], "data": [["Hund", "dog"]]}', {"source_lang": "en"}),
    ],
)
def test_headers_that_say_only_half(read, name, text, settings):
    assert read(name, text, **settings) == [("dog", "Hund")]


def test_rows_that_may_be_misread_are_named(read, caplog):
    caplog.set_level("INFO")
    read("a.tsv", BODY + "big\tcat\tgroße Katze\n")
    assert "line 3 has more cells than most" in caplog.text
    read("a.csv", 'a,b\n"c,d\ne",f\n')
    assert "runs over several lines, first at line 2" in caplog.text
    with pytest.raises(InputError, match="column 1 holds only numbers"):
        read("a.tsv", with_column("1.{}\t"))


KEYED = [["menu.quit", "Quit now", "Jetzt beenden"], ["menu.print", "Print it", "Drucke es"]]
THREE_LANGUAGES = [["a dog", "ein Hund", "un chien"], ["a cat", "eine Katze", "un chat"]]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "header",
    [
        "Screen,Source,Target (reviewed)",
        "Screen,Source [do not edit],Target - final",
        "File,Source,Wording",
        "Path,English,German final",
    ],
)
def test_an_unknown_word_in_a_header_does_not_make_the_keys_the_source(read, form, header):
    assert read(*saved_as(form, [header.split(","), *KEYED])) == [(source, target) for _, source, target in KEYED]


def test_a_plain_name_wins_over_one_with_a_remark(read):
    assert read("a.csv", "Source,Target (old),Target\ndog,Köter,Hund\n") == [("dog", "Hund")]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "rows",
    [
        KEYED,
        THREE_LANGUAGES,
        [["Screen", "Wording", "Revised"], *KEYED],
        [["Screen", "Source", "Revised"], *THREE_LANGUAGES],
        [["Key", "Screen", "English", "Revised"], *(["k", *row] for row in THREE_LANGUAGES)],
        [["open", "Open file", "Datei öffnen"], ["save", "Save file", "Datei sichern"]],
        [["go", "V;PST", "went"], ["see", "V;PST;SG", "saw"]],
    ],
    ids=range(7),
)
def test_three_columns_of_text_with_no_clear_header_are_not_guessed_at(read, form, rows):
    with pytest.raises(InputError, match="Name the two to read with --columns"):
        read(*saved_as(form, rows))
    assert read(*saved_as(form, rows), columns="2,3")[-1] == tuple(rows[-1][1:3])


def test_a_run_that_has_already_read_unclear_columns_resumes(tmp_path, monkeypatch):
    rows = [f"{source}\t{target}\t{target.title()}" for source, target in toy_pairs(100)]
    config = toy_config(tmp_path, data__train=write_lines(tmp_path / "a.tsv", rows), train__max_steps=1)
    with pytest.raises(InputError, match="more than two columns of text"):
        seq2seq.train(config)
    with monkeypatch.context() as earlier:  # release 0.1.0 took the first two columns
        earlier.setattr("seq2seq.data.readers.layout._require_plain_choice", lambda *_: None)
        seq2seq.train(config)
    assert checkpoint_steps(seq2seq.train(changed(config, train__max_steps=2)).path)[-1] == 2


def checked(tmp_path, name, content, *options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return s2s("check", "--data", tmp_path / name, *options)


@pytest.mark.parametrize(
    ("name", "text", "choice", "unused"),
    [
        ("eng", "go\twent\tV;PST\nox\toxen\tN;PL\n", "1+3,2", "column 3"),
        ("a.csv", "lemma,form,features\ngo,went,PST\n", "1+3,2", "column 3"),
        ("a.csv", "lemma,msd,form\ngo,V;PST,went\n", "1+2,3", "column 2"),
        ("a.jsonl", '{"lemma": "go", "form": "went", "tags": "V;PST"}', "lemma+tags,form", "'tags'"),
    ],
)
def test_features_that_are_not_read_get_a_warning(tmp_path, name, text, choice, unused):
    (warning,) = (line for line in checked(tmp_path, name, text).stderr.splitlines() if line.startswith("Warning"))
    assert f"{unused} seems to hold features" in warning
    assert f"--columns {choice} " in warning
    result = checked(tmp_path, name, text, "--columns", choice)
    assert "⟨PST⟩  →  went" in result.stdout
    assert "Warning" not in result.stderr


@pytest.mark.parametrize(("third", "warns"), [("\tnews", True), ("\t0.93", True), ("\tCC-BY 2.0 (France) #7", False)])
def test_a_third_column_that_is_no_text_is_named(tmp_path, third, warns):
    result = checked(tmp_path, "a.tsv", with_column("", third))
    assert "a dog  →  ein Hund" in result.stdout
    assert "column 3 is not read. --columns" in result.stderr
    assert ("Warning" in result.stderr) == warns


def test_a_first_row_that_is_half_a_header_gets_a_warning(tmp_path):
    assert "line 1 is read as a pair, though 'Source'" in checked(tmp_path, "a.tsv", "Wording\tSource\n" + BODY).stderr


@pytest.mark.parametrize("form", FORMS)
def test_missing_values_are_skipped_and_counted(tmp_path, form):
    gaps = ["NA", "#N/A", "NULL", "nan", "NaN", "#REF!", "None", "null", "<NA>", "\\N"]
    rows = [
        ["en", "de"],
        ["Hello", "Hallo"],
        *(["It rains.", gap] for gap in gaps),
        ["NA", "Es regnet."],
        ["dog", "NA"],
    ]
    report = json.loads(checked(tmp_path, *saved_as(form, rows), "--json").stdout)
    assert (report["pairs"], report["skipped"]) == (1, {"missing": 12})
    assert [place["line"] for place in report["lines"]["missing"]] == [3, 4, 5, 6, 7]


def test_a_missing_value_is_an_empty_side_so_that_no_row_shifts(read):
    assert read("a.csv", "en,de\nIt rains.,NA\nNULL,Hallo\n") == [("It rains.", ""), ("", "Hallo")]
    assert read("a.jsonl", '{"source": "It rains.", "target": "nan"}') == [("It rains.", "")]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "rows",
    [
        [("It rains.", "Es regnet."), ("zero", "null"), ("None", "Keine"), ("N/A", "k. A."), ("Nichts", "None")],
        [("nam", "n a m"), ("nan", "n a n"), ("in", "nan")],
        [("NUDGE", "N AH JH"), ("NULL", "N AH L")],
    ],
    ids=["labels", "words", "capitals"],
)
def test_words_that_are_spelt_like_missing_values_are_kept(read, form, rows):
    assert read(*saved_as(form, rows)) == rows


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_quotes_tell_text_from_a_missing_value(read, name):
    text = '"en","de"\n"It is Namibia.","NA"\n"NULL",NULL\n"It rains.",NA\n"NA","Say ""NA"""\n'
    pairs = read(name, text.replace(",", "\t") if name == "a.tsv" else text)
    assert pairs == [("It is Namibia.", "NA"), ("NULL", ""), ("It rains.", ""), ("NA", 'Say "NA"')]


@pytest.mark.parametrize("form", ["tsv", "csv", "jsonl"])
def test_columns_beyond_the_limit_are_not_read(read, caplog, form):
    more = [f"c{i}" for i in range(100_000)]
    assert read(*saved_as(form, [["en", "de", *more], *([*pair, *more] for pair in PAIRS)])) == PAIRS
    assert "beyond the limit of 1,000 columns" in caplog.text
    with pytest.raises(InputError, match="column 5000, which is beyond the limit of 1,000"):
        read(*saved_as(form, [more, more]), columns="1,5000")


def test_messages_about_columns_name_the_option_that_applies_to_the_file(tmp_path, caplog):
    (tmp_path / "terms.tsv").write_text("dog\tHund\tan animal\ncat\tKatze\ta pet that purrs\n")
    corpus = Corpus(CorpusSettings(path=tmp_path / "terms.tsv"), ReadingSettings())
    corpus.columns_option = "--glossary-columns"
    with pytest.raises(InputError, match="Name the two to read with --glossary-columns, as numbers"):
        list(corpus.pairs(Skips()))
    corpus.takes_first_columns = True
    assert len(list(corpus.pairs(Skips()))) == 2
    assert "column 3 is not read. --glossary-columns chooses the columns." in caplog.text
