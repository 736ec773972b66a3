"""Write samples of what the installed release saves, with what they compute: python tests/formats/record.py FOLDER

Run it once for each release that changes a saved format, into a new folder named like v1-0.1.0.
"""

import json
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import seq2seq
from seq2seq import graph, optim

STEPS, MORE_STEPS = 600, 6
NUMBERS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf", "six": "sechs"}
ENDINGS = {"N;SG": "", "N;PL": "en", "V;PST": "té"}
SENTENCES = {"sources": ["one two three", "six five"], "targets": ["eins zwei drei", "sechs fünf"]}
TRANSFORMER = {"encoder_layers": 1, "decoder_layers": 1, "dim": 12, "ffn_dim": 12, "heads": 2}

# For each run: its task, data and model, and the input whose results are kept.
RUNS = {
    "transformer": (
        {"data": {"train": "pairs.tsv", "tokenizer": {"type": "bpe", "vocab_size": 320}}, "model": TRANSFORMER},
        SENTENCES,
    ),
    "lstm": (
        {
            "data": {"train": "pairs.tsv", "tokenizer": {"source": "word", "target": "word"}},
            "model": {"encoder": "bilstm", "decoder": "lstm", "encoder_layers": 1, "decoder_layers": 1, "dim": 8},
        },
        SENTENCES,
    ),
    "word-list": (
        {"data": {"train": "forms.tsv", "columns": "1+3,2"}, "model": TRANSFORMER},
        {"sources": ["kalo⟨N⟩⟨PL⟩", "miku⟨V⟩⟨PST⟩"], "targets": ["kaloen", "mikuté"]},
    ),
    "language-model": (
        {
            "task": "lm",
            "data": {"train": "pairs.tsv", "valid": "pairs.tsv"},
            "model": {"decoder_layers": 1, "dim": 12, "ffn_dim": 12, "heads": 2, "context": 16},
        },
        {"prompt": "one t"},
    ),
}


def write_corpora():
    chance = random.Random(0)
    sentences = [chance.choices(list(NUMBERS), k=chance.randint(2, 4)) for _ in range(150)]
    pairs = (f"{' '.join(words)}\t{' '.join(map(NUMBERS.get, words))}\n" for words in sentences)
    Path("pairs.tsv").write_bytes("".join(pairs).encode())
    syllables = [consonant + vowel for consonant in "klm" for vowel in "aiou"]
    lemmas = chance.sample([first + second for first in syllables for second in syllables], 50)
    forms = (f"{lemma}\t{lemma}{ending}\t{features}\n" for lemma in lemmas for features, ending in ENDINGS.items())
    Path("forms.tsv").write_bytes("".join(forms).encode())


def record_run(name, settings, given):
    train = {"max_steps": STEPS, "batch_tokens": 128, "learning_rate": 0.01, "schedule": "inverse_sqrt"}
    train |= {"checkpoint_every": STEPS, "log_every": 200}
    config = {"output": name, "threads": 1, **settings, "train": train}
    model = seq2seq.load(seq2seq.train(config))
    shutil.rmtree(Path(name, "tensorboard"), ignore_errors=True)
    if "prompt" in given:
        results = {"sample": model.sample(given["prompt"], 20, seed=1)}
    else:
        results = {"translations": model.translate(given["sources"]), "scores": model.score(**given)}

    home = Path.cwd()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(home, Path(scratch, "copy")))
        seq2seq.train(config | {"train": train | {"max_steps": STEPS + MORE_STEPS, "log_every": 1}})
        events = [json.loads(line) for line in Path(name, "metrics.jsonl").read_text().splitlines()]
        os.chdir(home)
    later = [event for event in events if event["step"] > STEPS]
    results["next_losses"] = [event["loss"] for event in later if event["event"] == "train"]
    results["next_valid_losses"] = [event["loss"] for event in later if event["event"] == "valid"]
    write_json(Path(f"{name}.json"), {"config": config, **given, **results})


def record_graph():
    """A classifier that is saved in the middle of its training."""
    g, chance = graph.Graph(), np.random.default_rng(0)
    hidden = g.op("Tanh", g.placeholder("x", [None, 2]) @ g.variable("W1", chance.normal(size=(2, 3)), "float32"))
    logits = hidden @ g.variable("W2", chance.normal(size=(3, 2)), "float32") + g.variable("b", [0, 0])
    g.op("SoftmaxCrossEntropyWithLogits", logits, g.placeholder("labels", [None, 2])).mean().named("cost")
    feeds = {"x": [[0, 0], [0, 1], [1, 0], [1, 1]], "labels": [[1, 0], [0, 1], [0, 1], [1, 0]]}
    optimizer, costs = optim.SGD(g.variables.values(), 0.5), []
    for _ in range(20):
        optimizer.step(g.gradients("cost", feeds=feeds))
    Path("graph").mkdir()
    for suffix in ("graphml", "json", "pb", "pbtxt"):
        g.save(f"graph/classifier.{suffix}")
    for _ in range(MORE_STEPS):
        costs.append(float(g.run(["cost"], feeds)[0]))
        optimizer.step(g.gradients("cost", feeds=feeds))
    write_json(Path("graph/results.json"), {"feeds": feeds, "learning_rate": 0.5, "costs": costs})


def write_json(path, content):
    path.write_bytes(json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_corpora()
    for name, (settings, given) in RUNS.items():
        record_run(name, settings, given)
    record_graph()
