"""What the protections find in a line, and what they make of it before a model sees it."""

import unicodedata

import pytest

from captions import captions
from properties import for_random_cases
from seq2seq.config.protections import Protection
from seq2seq.data.lexicon_building import build_lexicon
from seq2seq.text import casing, numbers
from seq2seq.text.accelerators import take_accelerator
from seq2seq.text.lexicon import Lexicon
from seq2seq.text.preprocessing import Preprocessor
from seq2seq.text.shapes import words_in

EXTRA = [
    "The dogs and a bird, the birds.",
    'He said "it is the dog\'s", and sleeps.',
    "The old Mr. Green sings, approx. all day.",
    "A PDF is on a T-shirt.",
]
ENGLISH = build_lexicon([*captions(600), *((line, "x") for line in EXTRA * 12)])[0]
GERMAN = build_lexicon([*(pair[::-1] for pair in captions(600)), *[("Der Hund sagt „ja“, und er rennt.", "x")] * 12])[0]


def sentences(line, lexicon=ENGLISH, without=()):
    return Preprocessor(lexicon, set(Protection) - set(without)).sentences(line)


def texts(line, **options):
    return [sentence.text for sentence in sentences(line, **options)]


def protected(line, **options):
    return [one.text[start:stop] for one in sentences(line, **options) for start, stop, _ in one.all_spans()]


@pytest.mark.parametrize(
    "span",
    [
        *("https://example.org/a_b?id=7&x=%20y#top", "https://en.example.org/wiki/Dog_(animal)", "www.example.org"),
        *("ftp://a.b/c.Txt", "example.org/help", "first.last+tag@mail.example.org", "#DogsOfWar", "#über", "@some_one"),
        *("1.2.3", "v2.10.4-rc1", "user_id", "getUserName", "os.path.join()", "--dry-run", "7f3a9c", "x86-64", "A4"),
        *("notes.txt", "/usr/local/bin", "C:\\Users\\dog", "`rm it`", "%s", "%(name)s", "{count}", "&&", "$5", "50%"),
        *("🎂", "👩🏽‍🚀", "🇩🇪", "1️⃣", "❤️", "東京", "Москва и Киев", "مرحبا", "नमस्ते", "Łódź"),
        *("30771", "472.95", "1,400,226", "12:05", "2020-05-12", "555-0100", "21st", "-12.5", "−40", ".75", "5 pm"),
        *("AT&T", "C++", "C#", "I-95", "25°C", "m²", "Ctrl+Shift+S", "Jean-Pierre Dupont"),
        *("Kowalski", "Maria Kowalski", "O'Brien", "J. K. Rowling", "Saint-Exupery", "NASA", "Tom Baker"),
    ],
)
@pytest.mark.parametrize("frame", ["The dog runs by {} in the garden.", "The dog runs by {}.", "A dog ({}), a bird."])
def test_a_span_is_found_whole(span, frame):
    assert protected(frame.format(span)) == [span]


@pytest.mark.parametrize(
    "line",
    [
        "The dog's T-shirt is a PDF, e.g. in the well-known garden!",
        "Farmers sing by a zorblax.",  # an inflection of a known word, and an unknown word in lower case
        'He said: "Dog runs".',
    ],
)
def test_ordinary_words_are_not_protected(line):
    assert protected(line) == []


def test_where_nouns_have_capitals_a_compound_is_no_name():
    assert GERMAN.capitalises_nouns
    assert not ENGLISH.capitalises_nouns
    assert protected("Der Zirkushund rennt mit Kowalski im Winterwalde.", lexicon=GERMAN) == ["Kowalski"]


def test_where_names_inflect_any_ending_will_do_and_a_first_word_is_no_name():
    (exact,), (loose,) = (sentences("Zorblax runs by Nowakej.", without=off) for off in ([], [Protection.NAME_ENDINGS]))
    assert [one.keeps_spans("Er rennt bei Nowak.") for one in (exact, loose)] == [False, True]
    assert exact.keeps_spans("Zorblax rennt bei Nowakejs Haus.")
    assert not exact.keeps_spans("Zorblaxen rennt bei Nowakej.")


@pytest.mark.parametrize(
    "line", ["7", "-", "* * *", "🚲", "12:05 -> 12:40", "472,95 €", "https://a.org/b", "東京 #dog"]
)
def test_a_line_with_nothing_to_translate_is_copied(line):
    assert sentences(line) == []


def test_digits_go_to_a_model_that_spells_them_out():
    off = [Protection.NUMBERS, Protection.DIGITS, Protection.DATES]
    assert (texts("42", without=off), texts("* * *", without=off)) == (["42"], [])
    assert protected("A dog runs by A4 at 12:05 on https://a.org/7.", without=off) == ["https://a.org/7"]


@pytest.mark.parametrize(
    ("source", "translation", "is_kept"),
    [
        ("pays 472.95", "zahlt 472,95", True),
        ("1,400,226 dogs", "1.400.226 Hunde", True),
        ("1,400,226 dogs", "1\u202f400\u202f226 chiens", True),
        ("1,400 dogs", "1400 Hunde", True),
        ("10-12 dogs", "10 bis 12 Hunde", True),
        ("٤٢", "42", True),
        ("on May 25", "5月25日", True),  # The month has become a number.
        ("two dogs", "20 Hunde", True),  # With no number in the source, there is nothing to go by.
        ("pays 472.95", "zahlt 47295", False),
        ("number 30771", "Nummer 307710", False),
        ("number 30771", "Nummer 30.771", False),
        ("number 30771", "Nummer 30771 und 77", False),
        ("18 and 18", "18", False),
        ("at 12:05", "um 05:12", False),
        ("at -5", "bei –5", True),
        ("a .75 bottle", "eine 0,75 Flasche", True),
        ("at -5", "bei 5", False),
        ("1,400.50 euros", "1.400.50 Euro", False),
        ("version 1.400.50", "Version 1.400.50", True),
        ("a .75 bottle", "eine 75 Flasche", False),
        ("9" * 5000, "9" * 5000 + " " + "8" * 5000, False),
    ],
)
def test_numbers_keep_their_digits(source, translation, is_kept):
    assert numbers.keeps_numbers(source, translation, set(Protection)) is is_kept


def test_a_date_may_be_rewritten_where_the_corpus_does_that():
    source, translation = "150 dogs on 12/05/2020 at 5 pm", "150 Hunde am 5. Dezember 2020 um 17 Uhr"
    assert numbers.keeps_numbers(source, translation, {Protection.NUMBERS, Protection.DIGITS})
    assert not numbers.keeps_numbers(source, translation, set(Protection))
    assert not numbers.keeps_numbers(source, translation.replace("150", "15"), {Protection.NUMBERS})


@pytest.mark.parametrize(
    ("line", "seen", "upper"),
    [
        ("THE OLD DOG RUNS BY KOWALSKI.", "The old dog runs by Kowalski.", True),
        ("FARMERS SINGS ON A T-SHIRT", "Farmers sings on a T-shirt", True),
        ("A DOG RUNS BY https://a.org/Dog", "A dog runs by https://a.org/Dog", True),
        ("The Old Dog Runs by the Water", "The old dog runs by the water", False),
        ("The Dog'S PDF Sleeps With Kowalski", "The dog's PDF sleeps with Kowalski", False),
        ("The Child is TIRED in the garden.", "The child is tired in the garden.", False),
        ("PDF", "PDF", False),
        ("The dog runs with Tom Baker in the garden.", "The dog runs with Tom Baker in the garden.", False),
    ],
)
def test_a_sentence_gets_its_usual_case(line, seen, upper):
    (sentence,) = sentences(line)
    assert (sentence.text, sentence.upper) == (seen, upper)


def test_case_in_other_languages():
    assert texts("DER MÜDER HUND RENNT IM STRASSE.", lexicon=GERMAN) == ["Der müder Hund rennt im Straße."]
    assert texts("İKİ KIZ", lexicon=Lexicon(["iki", "kız"], dict.fromkeys("ikızİKIZ", 50))) == ["Iki kız"]
    assert [casing.to_upper(*one) for one in (("Maße", None), ("iki kız", None), ("iki", "tr"), ("iki", "fi"))] == [
        *("MAẞE", "İKİ KIZ", "İKİ", "IKI")
    ]


def test_odd_spaces_and_quotes_become_those_of_the_corpus():
    assert texts("The\xa0dog’s\u2009gar\xadden\u200b is “old” or «green».") == [
        'The dog\'s garden is "old" or "green".'
    ]
    assert texts('Der Hund sagt "ja", und er rennt.', lexicon=GERMAN) == ["Der Hund sagt „ja“, und er rennt."]
    french = build_lexicon([("le chien\xa0: il court\xa0!", "x")] * 20)[0]
    assert texts("le\xa0chien\xa0: il court", lexicon=french) == ["le chien\xa0: il court"]


@pytest.mark.parametrize(
    "parts",
    [
        ["A dog runs.", "A bird sings!", "The child sleeps?", "Yes."],
        ["Dr. Kowalski pays 3.50 in the U.S. garden.", "The dog runs."],
        ["The old Mr. Green waits approx. two days.", "Water runs."],
        ["The dog waits at gate 5.", "The bird sings."],
        ["The dog reads https://a.org/x.Y?Z=1 in the garden.", "It runs."],
        ['"The dog runs.', 'The bird sings," he said.'],
        ["The dog reads https://a.org/x.", "A bird sings."],
        ["The dog waits with Bob.", "Anna sleeps."],
        ["The dog waits with Al.", "The bird sings."],
        ["a dog runs .", "a bird sings ."],
    ],
)
def test_a_line_is_split_into_its_sentences(parts):
    assert texts(" ".join(parts)) == parts


def test_a_long_line_is_split_as_a_short_one_is():
    parts = ["The old dog runs in the garden.", "the bird sings!", "Dr. Kowalski waits."] * 200
    assert texts(" ".join(parts)) == parts


def test_ordinals_and_scripts_without_spaces():
    parts = ["Der Hund rennt am 3. Oktober z. B. mit dem 2. Kind.", "Der Bauer singt."]
    assert texts(" ".join(parts), lexicon=GERMAN) == parts
    chinese = build_lexicon([("狗在跑。鸟在唱歌吗？", "x")] * 20)[0]
    assert texts("狗在跑。鸟在唱歌吗？狗在跑。", lexicon=chinese) == ["狗在跑。", "鸟在唱歌吗？", "狗在跑。"]


def test_what_stands_around_a_sentence_is_kept_from_the_model():
    found = sentences("1. A dog runs. 🌊 The bird sings 🎂🎂")
    assert [(one.before, one.text, one.after) for one in found] == [
        ("1. ", "A dog runs.", ""),
        ("🌊 ", "The bird sings", " 🎂🎂"),
    ]
    assert [(one.before, one.after) for one in sentences("(2) A dog runs 😍 The bird sings :-)")] == [
        ("(2) ", " 😍"),
        ("", " :-)"),
    ]
    (last,) = sentences("- A dog runs. #dog https://a.org")
    assert (last.before, last.text, last.after) == ("- ", "A dog runs.", " #dog https://a.org")


def test_a_colour_code_does_not_take_in_the_word_after_it():
    assert protected("\x1b[32mThe dog runs\x1b[0m by a bird.") == ["\x1b[32m", "\x1b[0m"]


def test_an_ending_has_to_be_one_that_the_language_has():
    lexicon = Lexicon(["robe", "tree", "trees", "walk", "walks"], dict.fromkeys("robetwalksRh", 50))
    assert [lexicon.base_of(word) for word in ("Robes", "Robert")] == ["robe", None]


def test_in_another_script_latin_words_are_spans_and_a_rare_colon_is_not():
    chinese = build_lexicon([*[("狗在跑鸟在唱歌吗狗在跑鸟在唱歌Tom。", "x")] * 20, ("狗：跑", "x")])[0]
    assert protected("Tom：狗在Too跑。", lexicon=chinese) == ["Too"]


def test_words_keep_their_vowel_signs():
    assert words_in("नमस्ते, 東京 a-b's") == ["नमस्ते", "東", "京", "a", "b", "s"]


SCRAPS = ["dog", "The", "DOG", "Kowalski", "ß", "İ", "7", "3.5", ".", "!", ",", "-", "_", "'", '"', "“", "(", ")", "@"]
SCRAPS += ["🎂", "\u200d", "\xa0", "\xad", "東", "。", "https://", "a.org", "/", "#", "%", "\ufdd0", "\u0301", *"     "]


def test_no_letter_or_digit_of_any_line_is_lost():
    def check(chance):
        line = "".join(chance.choices(SCRAPS, k=chance.randint(1, 25))).strip()
        found = sentences(line, without=[Protection.CASE]) if line else []
        joined = "".join(one.before + one.text + one.after for one in found) if found else line
        before, after = ([*filter(str.isalnum, unicodedata.normalize("NFD", text))] for text in (line, joined))
        assert after == before
        for sentence in sentences(line) if line else []:
            bounds = [bound for start, stop, _ in sentence.all_spans() for bound in (start, stop)]
            assert bounds == sorted(bounds)
            assert all(0 <= bound <= len(sentence.text) for bound in bounds)
            assert sentence.keeps_spans(sentence.text)
            assert sentence.keeps_numbers(sentence.text)

    for_random_cases(2000, check)


@pytest.mark.parametrize(
    ("label", "plain", "translation", "marked"),
    [
        ("&Water", "Water", "Wasser", "&Wasser"),
        ("Wa&ter", "Water", "Wasser", "&Wasser"),
        ("E&xit", "Exit", "Text beenden", "Te&xt beenden"),
        ("Save _As", "Save As", "Daten ablegen", "Daten _ablegen"),
        ("&2 Open", "2 Open", "2 Öffnen", "&2 Öffnen"),
        ("&Users & Groups", "Users & Groups", "Nutzer &Gruppen", "N&utzer & Gruppen"),
        ("Wa_ter", "Water", "«Tee»", "«_Tee»"),
        ("&Open...", "Open...", "打开...", "打开(&O)..."),
        ("打开(&O)", "打开", "Open", "&Open"),
        ("&Black && white", "Black && white", "Schwarz && weiß", "&Schwarz && weiß"),
    ],
)
def test_an_accelerator_moves_to_a_letter_of_the_translation(label, plain, translation, marked):
    text, accelerator = take_accelerator(label)
    assert (text, accelerator.put_into(translation, ())) == (plain, marked)


@pytest.mark.parametrize(
    "label",
    ["Black && white", "R&D", "Tom & Jerry", "a&nbsp;b", "user_id", "_private_name", "&One &two", "x?a=1&next", "Q&a"],
)
def test_other_signs_are_no_accelerators(label):
    assert take_accelerator(label) is None


def test_an_accelerator_avoids_placeholders():
    assert take_accelerator("Open {_name}", [(5, 12, None)]) is None
    assert take_accelerator("&Send")[1].put_into("%s holen", [(0, 2, None)]) == "%s &holen"
    assert take_accelerator("&Water")[1].put_into("https://a.org/water Tee", ()) == "https://a.org/water &Tee"


def test_a_doubtful_sign_counts_only_in_a_known_word_and_in_a_catalogue_that_uses_it():
    is_word = {"OK", "exit", "user", "userid"}.__contains__
    labels = "O&K", "Call _exit to stop", "Delete user_id"
    assert [take_accelerator(label, (), is_word) for label in labels] == [None] * 3
    found = [take_accelerator(label, (), is_word, "&_") for label in labels]
    assert [one and one[0] for one in found] == ["OK", "Call exit to stop", None]
