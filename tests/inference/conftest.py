import random

import pytest

import seq2seq
from helpers import toy_config, toy_pairs, write_tsv


@pytest.fixture(scope="session")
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
