"""The corpus decides which protections for real text are on, and training teaches the stand-ins for them."""

import random
import re

import pytest

from captions import captions, made_up_name, spelt_out
from seq2seq.config.protections import Protection
from seq2seq.config.settings import DataSettings
from seq2seq.data.augmentation import AcceleratorRemoval, choose_augmentations
from seq2seq.data.evidence import choose_protections, examine
from seq2seq.data.word_alignment import Aligner
from seq2seq.text.special_tokens import MARKER

PAIRS = captions(1200)
CYRILLIC = str.maketrans("abdegiklmnoprstuvzBDGKLMNPRSTVZ", "абдегиклмнопрстувзБДГКЛМНПРСТВЗ")


def turned_off(pairs, setting="auto", inherited=None):
    evidence, lexicon = examine(pairs)
    return set(Protection) - set(choose_protections(evidence, setting, inherited, bool(lexicon)).on)


def extended(make):
    chance = random.Random(0)
    return [*PAIRS, *(make(source[:-1], target[:-1], chance) for source, target in PAIRS[:60])]


def with_date(source, target, chance):
    day = chance.randint(13, 28)
    return f"{source} on 05/{day}/2020.", f"{target} am {day}. Mai 2020."


def with_address(source, target, chance):
    return f"{source} on https://a.org/{made_up_name(chance)}.", f"{target} auf LINK."


@pytest.mark.parametrize(
    ("pairs", "off"),
    [
        (PAIRS, ""),
        (captions(1200, number=spelt_out), "numbers digits dates"),
        (captions(1200, name=lambda name: name.translate(CYRILLIC)), "names name_endings"),
        (captions(1200, name=lambda name: name[:-1] + "owi"), "name_endings"),
        (extended(with_date), "dates"),
        (extended(with_address), "spans"),
        (extended(lambda source, target, _: (f"{source.upper()}.", f"{target}.")), "case"),
        (extended(lambda source, target, _: (f"{source}. {source}.", f"{target}.")), "sentences"),
        (extended(lambda source, target, _: (f"“{source}”", f'"{source}"')), "typography"),
        (extended(lambda source, target, _: (f"&{source}", target)), "accelerators"),
        (extended(lambda *_: ("* * *", "Ende")), "no_letters"),
        ([(source, target.lower()) for source, target in PAIRS], "case names name_endings"),
        ([(source, target.upper()) for source, target in PAIRS], "case names name_endings"),
        ([(source.lower(), target) for source, target in PAIRS], "case names name_endings"),
        ([(source.lower(), target.lower()) for source, target in PAIRS], "names name_endings"),
        ([(source, target.split()[1][:3].lower()) for source, target in PAIRS], " ".join(Protection)),
        ([(word := made_up_name(random.Random(seed)), " ".join(word)) for seed in range(300)], " ".join(Protection)),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_protection_is_off_where_the_pairs_do_not_keep_to_it(pairs, off):
    assert turned_off(pairs) == set(off.split())


def test_a_setting_wins_and_a_parent_fills_in_what_the_corpus_does_not_show():
    assert turned_off(captions(1200, number=spelt_out), {"dates": True, "case": False}) == {"numbers", "digits", "case"}
    assert turned_off(PAIRS, inherited=[Protection.SENTENCES]) == {"spans", "no_letters", "typography", "accelerators"}


@pytest.mark.parametrize(
    ("value", "message"),
    [("all", "should be auto, none"), ({"name": False}, "no protection 'name'"), ({"case": "maybe"}, "true or false")],
)
def test_a_wrong_setting_is_named(value, message):
    with pytest.raises(ValueError, match=message):
        DataSettings(train="a.tsv", protections=value)


def test_the_aligner_finds_words_with_their_articles():
    source, target = "The farmer sleeps with Zubaki.", "Der Bauer schläft mit Zubaki."
    links = Aligner(PAIRS).links(source, target)
    found = [[(source[slice(*one.source)], target[slice(*one.target)]) for one in link.phrases] for link in links]
    assert [("farmer", "Bauer"), ("The farmer", "Der Bauer")] in found
    assert (found[-1][0], links[-1].is_copy) == (("Zubaki", "Zubaki"), True)


def test_masked_pairs_have_the_same_markers_on_both_sides():
    _, made = choose_augmentations(PAIRS, len(PAIRS), set(Protection))
    masked = [pair for pair in made if MARKER.search(pair[0])]
    assert len(masked) > len(PAIRS) / 20
    for source, target in masked:
        assert sorted(MARKER.findall(source)) == sorted(set(MARKER.findall(target)))
        assert not re.search(rf"\w{MARKER.pattern}|{MARKER.pattern}\w", f"{source} {target}")
    assert ("Water", "Wasser") in made
    assert made == choose_augmentations(PAIRS, len(PAIRS), set(Protection))[1]


def test_nothing_is_added_to_a_corpus_that_needs_no_stand_ins_or_is_too_small():
    assert choose_augmentations(PAIRS, len(PAIRS), {Protection.CASE}) == ([], [])
    assert choose_augmentations(PAIRS[:500], 500, set(Protection)) == ([], [])


def test_labels_are_taught_without_their_accelerators():
    pairs = [
        ("E&xit", "&Beenden"),
        ("_Open", "Ö_FFNEN"),
        ("R&D", "F&E"),
        ("User_id", "Die User_id"),
        ("&Save", "Sichern"),
    ]
    assert AcceleratorRemoval().augment(pairs) == [("Exit", "Beenden"), ("Open", "ÖFFNEN")]
