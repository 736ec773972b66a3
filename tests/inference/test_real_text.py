"""Real text through a whole model: the protections, the warnings and the confidence."""

import json
import random
import re
import shutil
import statistics
from pathlib import Path

import polib
import pytest
from lxml import etree

import seq2seq
from captions import NOUNS, caption_config, captions, spelt_out
from catalogues import fill, header, xliff_1, xliff_2
from helpers import ROOT, s2s, write_tsv
from properties import for_random_cases
from seq2seq import InputError
from seq2seq.inference.model import loaded_of
from seq2seq.inference.robustness import Robustness
from seq2seq.plots.attention import attention_of
from seq2seq.text.special_tokens import MARKER


@pytest.fixture(scope="module")
def model(captioner):
    return seq2seq.load(captioner)


@pytest.fixture(scope="module")
def unprotected(tmp_path_factory):
    """A model as release 0.1.0 made them."""
    return seq2seq.train(caption_config(tmp_path_factory.mktemp("old"), captions(2000), data__protections="none")).path


SPANS = ["Maria Kowalski", "https://example.org/a_b?id=7", "info@example.org", "東京", "user_id", "1,400,226", "30771"]


@pytest.mark.parametrize("options", [{}, {"beam": 1}, {"precision": "int8"}, {"placeholders": True}])
@pytest.mark.parametrize("span", SPANS)
def test_a_span_comes_out_exactly_and_in_its_place(model, span, options):
    (result,) = model.search([f"The dog runs with {span}."], **options)
    assert (result.text, result.warnings) == (f"Der Hund rennt mit {span}.", [])


@pytest.mark.parametrize(
    ("line", "translation"),
    [
        ("THE DOG RUNS BY A STREET.", "DER HUND RENNT AM STRAẞE."),
        ("THE DOG RUNS WITH KOWALSKI.", "DER HUND RENNT MIT KOWALSKI."),
        ("THE DOG RUNS WITH user_id.", "DER HUND RENNT MIT user_id."),
        ("The Dog Runs In The Garden.", "Der Hund rennt im Garten."),
        ("The\xa0dog runs in\u2009the garden.", "Der Hund rennt im Garten."),
        ("The dog runs. 🌊 THE BIRD SINGS. #dog", "Der Hund rennt. 🌊 DER VOGEL SINGT. #dog"),
        *((line, line) for line in ("42", "-", "12:05 -> 12:40", "472,95\xa0€", "🚲", "Maria Kowalski", "")),
    ],
)
def test_case_spaces_sentences_and_copies(model, line, translation):
    assert model.translate([line]) == [translation]


def test_each_candidate_and_the_alignment_have_the_spans(model):
    (result,) = model.search(["The dog runs with Kowalski. The bird sings."], nbest=4, alignment=True)
    assert [one.text.count("Kowalski") for one in result.nbest] == [1] * 4
    assert [target for _, target in result.alignment] == list(range(len(result.text.split())))
    assert (4, 4) in result.alignment


def test_more_spans_than_stand_ins_and_a_long_line_lose_nothing(model):
    numbers = [str(number) for number in range(1000, 1040)]
    many, long = model.search([f"The dog runs with {' and '.join(numbers)}.", "the dog runs " * 40 + "with a_b"])
    assert sorted(re.findall(r"\d{4}", many.text)) == numbers
    assert "a_b" in long.text
    assert "long_source" in long.warnings


def test_any_line_keeps_its_spans(model):
    words = ["The", "dog", "runs", "with", "BIRD", "sings.", "zorblax", "“", "(", "!", "%d", "\ufdd0"]

    def check(chance):
        spans = [chance.sample([*SPANS[1:], "🎂"], chance.randint(1, 4)) for _ in range(12)]
        lines = [" ".join(chance.sample(parts := some + chance.choices(words, k=6), len(parts))) for some in spans]
        options = chance.choice([{}, {"beam": 1}, {"nbest": 2}, {"placeholders": True}, {"glossary": {"dog": "Köter"}}])
        for some, line, result in zip(spans, lines, model.search(lines, **options), strict=True):
            assert all(span in result.text for span in some), (line, options, result)
            assert "\ufdd0" in line or not MARKER.search(result.text)
            assert 0 <= result.confidence <= 1

    for_random_cases(6, check)


def test_raw_turns_the_protections_off_but_not_the_warnings(model):
    lines = ["The dog runs at gate 3077189.", "The dog runs with https://example.org/a_b.", "The zorblax runs.", "42"]
    number, address, unknown, letterless = model.search(lines, raw=True)
    assert "number_changed" in number.warnings
    assert "span_lost" in address.warnings
    assert "unknown_word" in unknown.warnings
    assert letterless.score < 0  # The model wrote it. A line that is copied has the score 0.
    with pytest.raises(InputError, match="Give one of them"):
        model.translate(lines, raw=True, guard=True)


def test_a_limit_that_leaves_no_room_gives_a_warning(model):
    (result,) = model.search(["The dog runs with a_b and c_d and e_f."], max_length=2)
    assert {"truncated", "span_lost"} <= set(result.warnings)


def test_samples_are_recased_and_split_and_checked(model):
    lines = ["THE DOG RUNS. THE BIRD SINGS.", "The dog runs with https://a.org/b."]
    upper, address = model.search(lines, sample=True, temperature=0)
    assert upper.text == "DER HUND RENNT. DER VOGEL SINGT."
    assert "span_lost" in address.warnings


def test_a_model_without_protections_gets_them_from_guard(unprotected):
    config = json.loads((unprotected / "model/config.json").read_text())
    assert (config["format_version"], "protections" in config["text"]) == (1, False)
    model = seq2seq.load(unprotected)
    lines = ["THE DOG RUNS. The bird sings.", "42", "The dog runs at gate 3077189.", "The dog runs at gate a@b.org."]
    assert model.translate(lines) == model.translate(lines, raw=True)
    assert "number_changed" in model.search(lines)[2].warnings
    guarded = model.translate(lines, guard=True)
    assert guarded[:2] == ["DER HUND RENNT. Der Vogel singt.", "42"]
    assert ("3077189" in guarded[2], "a@b.org" in guarded[3]) == (True, True)


def test_a_model_of_release_0_1_0_has_a_confidence():
    (result,) = seq2seq.load(ROOT / "tests/formats/v1-0.1.0/transformer").search(["one two three"])
    assert result.warnings == []
    assert 0.5 < result.confidence <= 1


def test_a_model_that_spells_digits_out_still_does(tmp_path):
    pairs = [pair for pair in captions(9000, number=spelt_out) if "gate" in pair[0]] + captions(1000, number=spelt_out)
    run = seq2seq.train(caption_config(tmp_path, pairs))
    assert re.search(r"Off: numbers \(kept in 0 of", (run.path / "train.log").read_text())
    for result in seq2seq.load(run).search([f"The dog runs at gate {number}." for number in (47, 82, 36)], guard=True):
        assert re.fullmatch(r"Der Hund rennt an Tor [a-zü]+ [a-zü]+\.", result.text)
        assert result.warnings == []


def test_a_protection_can_be_set_and_a_child_inherits_the_lexicon(captioner, tmp_path):
    pairs = [("The otter swims in the lake.", "Der Otter schwimmt im See.")] * 30
    settings = {"model": None, "train__init_from": captioner, "train__max_steps": 1, "data__protections__case": False}
    child = seq2seq.train(caption_config(tmp_path, pairs, **settings))
    stored = json.loads((child.path / "model/config.json").read_text())["text"]["protections"]
    assert ("case" in stored, "names" in stored) == (False, True)
    assert "unknown_word" not in seq2seq.load(child).search(["The otter sings in the forest."])[0].warnings


def test_a_term_takes_the_place_of_the_models_word(model):
    lines = ["The dog runs in the garden.", "THE DOG SINGS.", "The bird runs with Kowalski.", "The child sings."]
    glossary = {"dog": "Köter", "Kowalski": "Schmidt", "child": ["Xqzjy", "Bauer"]}
    results = model.search(lines, glossary=glossary)
    expected = ["Der Köter rennt im Garten.", "DER KÖTER SINGT.", "Der Vogel rennt mit Schmidt.", "Der Bauer singt."]
    assert [(result.text, result.warnings) for result in results] == [(text, []) for text in expected]


def test_terms_survive_a_change_of_case_and_stay_out_of_addresses(model):
    glossary = {"Old Dog": "Köter", "dog": "Wauwau", "C++": "C++"}
    lines = ["The Old Dog Runs In The Garden.", "The bird runs with dog@park.org.", "The bird runs with C++."]
    expected = ["Der Köter rennt im Garten.", "Der Vogel rennt mit dog@park.org.", "Der Vogel rennt mit C++."]
    results = model.search(lines, glossary=glossary)
    assert [result.text for result in results] == expected
    assert not any("term_missing" in result.warnings for result in results)


@pytest.mark.parametrize("span", ["https://a.org/%s/b", "https://a.org/caf%C3%A9s?a=1&b=2", "%s/a.txt"])
def test_placeholders_do_not_break_an_address(model, span):
    (text,) = model.translate([f"The dog runs with {span}."], placeholders=True)
    assert span in text


def test_a_tag_stays_against_its_word(model):
    (text,) = model.translate(["The dog runs in the <b>garden</b>."], placeholders=True)
    assert re.search(r"<b>(?! ).*(?<! )</b>", text)


def test_the_attention_of_a_protected_sentence_has_its_spans(captioner):
    loaded = loaded_of(seq2seq.load(captioner))
    attention = attention_of(loaded, "The dog runs with Kowalski.")
    assert ("Kowalski" in attention.source, "Kowalski" in attention.target) == (True, True)
    with pytest.raises(InputError, match="copied"):
        attention_of(loaded, "42")


def test_a_lower_cased_model_writes_lower_case_but_keeps_addresses(tmp_path):
    run = seq2seq.train(caption_config(tmp_path, captions(200), data__lowercase=True, train__max_steps=2))
    (text,) = seq2seq.load(run).translate(["THE DOG RUNS! https://a.org/Dog"])
    assert text.endswith(" https://a.org/Dog")
    assert text[:-4] == text[:-4].lower()


def test_fine_tuning_on_a_list_of_terms_keeps_the_parents_lexicon(captioner, tmp_path):
    settings = {"model": None, "train__init_from": captioner, "train__max_steps": 1}
    child = seq2seq.train(caption_config(tmp_path, list(NOUNS.items()) * 5, **settings))
    assert seq2seq.load(child).translate(["The dog runs with Kowalski."]) == ["Der Hund rennt mit Kowalski."]


def test_the_length_of_a_placeholder_makes_no_length_odd(model):
    sources = [f"The old farmer sleeps in {{{name}}}." for name in ("a", "a" * 80)]
    short, long = model.search(sources, placeholders=True)
    assert (short.warnings, short.confidence) == (long.warnings, long.confidence)


def test_repetition_and_an_odd_length_are_noticed(model, untrained):
    assert "odd_length" in model.search(["The old farmer sleeps in the forest."], max_length=1)[0].warnings
    assert "repetition" in seq2seq.load(untrained).search(["one two three four five six"], beam=1)[0].warnings


def test_the_confidence_is_fitted_and_falls_on_text_unlike_the_corpus(captioner, model):
    assert (captioner / "model/confidence.json").is_file()
    usual = model.search([source for source, _ in captions(60, seed=5)])
    other = model.search(["Quarterly revenue fell sharply.", "Parliament rejected the amendment.", "Click here."])
    assert statistics.mean(result.confidence for result in usual) > 0.85
    assert max(result.confidence for result in other) < 0.5
    assert model.search(["Click here."], memory={"Click here.": "Hier klicken."})[0].confidence == 1


def test_the_command_ends_with_a_count_of_the_lines_to_check(captioner):
    lines = "The dog runs.\nQuarterly revenue fell.\n"
    result = s2s("test", "--model", captioner, "--format=jsonl", input=lines)
    good, bad = map(json.loads, result.stdout.splitlines())
    assert good["confidence"] > 0.5 > bad["confidence"]
    assert result.stderr.splitlines()[-1].startswith("1 of 2 lines to check: 1 with a warning")
    assert "from 0 to 1" in s2s("test", "--model", captioner, "--min-confidence=50", input=lines, status=2).stderr


def test_a_saved_copy_keeps_all_and_damage_is_named(captioner, model, tmp_path, caplog):
    model.save(copy := tmp_path / "copy")
    lines = ["THE DOG RUNS WITH KOWALSKI.", "The zorblax runs."]
    assert seq2seq.load(copy).search(lines) == model.search(lines)
    (copy / "confidence.json").write_text('{"bias": NaN}')
    assert "confidence.json is damaged" in s2s("test", "--model", copy, input="The dog runs.\n").stderr
    for content in ("[]", '{"words": "a", "characters": {"ab": 1}}', None):
        (copy / "lexicon.json").unlink()
        if content:
            (copy / "lexicon.json").write_text(content)
        with pytest.raises(InputError, match=r"lexicon\.json"):
            seq2seq.load(copy)


def test_resuming_repairs_the_confidence(captioner, tmp_path):
    run = Path(shutil.copytree(captioner, tmp_path / "run"))
    (run / "model/confidence.json").write_text("{")
    s2s("train", "--config", run / "config.yaml", "--output", run)
    assert (run / "model/confidence.json").read_bytes() == (captioner / "model/confidence.json").read_bytes()


def po(*sources):
    return header() + "".join(f'msgid "{source}"\nmsgstr ""\n\n' for source in sources)


def test_accelerators_come_out_once_on_a_letter(captioner, tmp_path):
    sources = "The &dog runs.", "The dog r&uns with %s.", "The _bird sings.", "The dog runs with &&."
    output, _ = fill(captioner, tmp_path / "a.po", po(*sources))
    expected = ["&Der Hund rennt.", "Der H&und rennt mit %s.", "_Der Vogel singt.", "Der Hund rennt mit &&."]
    assert [entry.msgstr for entry in polib.pofile(output)] == expected


def test_a_po_entry_has_one_comment_and_a_weak_one_stays_untranslated(captioner, tmp_path):
    content = (
        po("Quarterly revenue fell.")
        + '#~ msgid "a"\n#~ msgstr "b"\n\n# s2s: old\n#: a.c:1\n'
        + po("The dog runs.").removeprefix(header())
    )
    output, _ = fill(captioner, tmp_path / "a.po", content, keep_notes=True)
    weak, good = (entry for entry in polib.pofile(output) if not entry.obsolete)
    assert re.fullmatch(r"s2s: confidence 0\.[0-4]\d; warnings: unknown_word.*", weak.tcomment)
    assert re.fullmatch(r"s2s: confidence (0\.[5-9]\d|1\.00)", good.tcomment)

    output, log = fill(captioner, tmp_path / "a.po", content, "--min-confidence=0.5", keep_notes=True)
    assert output.read_text().startswith(po("Quarterly revenue fell."))
    assert "1 of 2 entries stay untranslated, since their confidence is below 0.5" in log


SOURCE = "<source>The dog runs.</source>"


@pytest.mark.parametrize(
    ("content", "children"),
    [
        (xliff_1(f'<trans-unit id="1">{SOURCE}<note>a</note></trans-unit>'), "source target note note"),
        (xliff_1(f'<trans-unit id="1">{SOURCE}<target/><note from="s2s">a</note></trans-unit>'), "source target note"),
        (xliff_2(f'<unit id="1"><originalData/><segment>{SOURCE}</segment></unit>'), "notes originalData segment"),
        (
            xliff_2(f'<unit id="1"><notes><note>a</note></notes>{f"<segment>{SOURCE}</segment>" * 2}</unit>'),
            "notes segment segment",
        ),
    ],
)
def test_an_xliff_unit_has_one_note_where_its_schema_wants_it(captioner, tmp_path, content, children):
    output, _ = fill(captioner, tmp_path / "a.xlf", content, keep_notes=True)
    (unit,) = etree.parse(output).iter("{*}trans-unit", "{*}unit")
    assert [etree.QName(child).localname for child in unit] == children.split()
    (note,) = (one for one in unit.iter("{*}note") if "s2s" in one.attrib.values())
    assert re.fullmatch(r"confidence \d\.\d\d( / confidence \d\.\d\d)?", note.text)


def test_robustness_tells_a_protected_model_from_a_raw_one(captioner, tmp_path):
    test_set = write_tsv(tmp_path / "test.tsv", random.Random(0).sample(captions(300, seed=3), 40))
    command = "valid", "--model", captioner, "--data", test_set, "--robustness", "--beam=1"
    protected, raw = (json.loads(s2s(*command, "--json", *more).stdout)["robustness"] for more in ((), ("--raw",)))
    assert list(protected) == list(Robustness._fields)
    assert min(protected.values()) > 0.9
    assert max(raw[name] for name in ("spans", "no_letters", "upper_case", "two_sentences")) < 0.7
    assert re.search(r"\nLines with no letters +100\.0%\n", s2s(*command).stdout)
