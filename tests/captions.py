"""A toy language of whole sentences, with capitals, names and numbers: the corpus for tests of real text."""

import random

from helpers import toy_config, write_tsv

NOUNS = {"dog": "Hund", "child": "Kind", "farmer": "Bauer", "tiger": "Tier", "baker": "Bäcker", "bird": "Vogel"}
VERBS = {"runs": "rennt", "sleeps": "schläft", "sings": "singt", "waits": "wartet", "stands": "steht"}
PLACES = {"street": "Straße", "water": "Wasser", "garden": "Garten", "forest": "Wald", "house": "Haus"}
COLOURS = {"small": "kleiner", "green": "grüner", "tired": "müder", "old": "alter"}
DIGITS = dict(zip("0123456789", "null eins zwei drei vier fünf sechs sieben acht neun".split(), strict=True))  # noqa: SIM905


def made_up_name(chance):
    return "".join(chance.choice("bdgklmnprstvz") + chance.choice("aeiou") for _ in range(3)).capitalize()


def captions(count, seed=0, name=str, number=str):
    """Pairs such as "The old dog runs in the garden." `name` and `number` say what a target does with those."""
    chance, pairs = random.Random(seed), []
    for _ in range(count):
        noun, verb, place, colour = (chance.choice(list(words.items())) for words in (NOUNS, VERBS, PLACES, COLOURS))
        subject = chance.choice(
            [(f"The {noun[0]}", f"Der {noun[1]}"), (f"A {colour[0]} {noun[0]}", f"Ein {colour[1]} {noun[1]}")]
        )
        ending = chance.choice(
            [("", ""), (f" in the {place[0]}", f" im {place[1]}"), (f" by a {place[0]}", f" am {place[1]}")]
        )
        if (draw := chance.random()) < 0.06:
            ending = f" with {(word := made_up_name(chance))}", f" mit {name(word)}"
        elif draw < 0.12:
            ending = f" at gate {(digits := str(chance.randrange(10, 999)))}", f" an Tor {number(digits)}"
        pairs.append(tuple(f"{subject[side]} {verb[side]}{ending[side]}." for side in (0, 1)))
    return pairs


def spelt_out(digits):
    return " ".join(map(DIGITS.get, digits))


def caption_config(folder, pairs, **settings):
    folder.mkdir(exist_ok=True)
    usual = {
        "data__train": write_tsv(folder / "captions.tsv", pairs),
        "data__valid": write_tsv(folder / "held.tsv", pairs[:: len(pairs) // 100 + 1]),
        "data__tokenizer": {"type": "bpe", "vocab_size": 520},
        "model__dropout": 0,
        "train__max_steps": 900,
        "train__warmup_steps": 30,
        "train__log_every": 300,
    }
    return toy_config(folder, **usual | settings)
