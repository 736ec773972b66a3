"""A made-up model with five tokens, whose outputs are few enough to list."""

import zlib

import numpy as np

from seq2seq.search.logits_mask import LogitsMask

SIZE, UNKNOWN, SPACE, EOS = 5, 0, 1, 2
MASK = LogitsMask(SIZE, EOS, suppressed_tokens=[UNKNOWN], visible=[3, 4])


def log_probs(sentence, prefix, lean=None):
    logits = np.random.default_rng(zlib.crc32(bytes([sentence, *prefix]))).standard_normal(SIZE) * 2
    if lean is not None:
        logits[lean] += 30
    return logits - np.log(np.exp(logits).sum())


class Table:
    def __init__(self, sentences, lean=None):
        self.rows, self.lean = [(sentence, []) for sentence in sentences], lean

    def step(self, tokens):
        if tokens is not None:
            self.rows = [(s, [*prefix, token]) for (s, prefix), token in zip(self.rows, tokens, strict=True)]
        return np.array([log_probs(*row, self.lean) for row in self.rows], np.float32)

    def select(self, hypotheses):
        self.rows = [self.rows[i] for i in hypotheses]


def total(sentence, tokens):
    return sum(log_probs(sentence, tokens[:i])[token] for i, token in enumerate([*tokens, EOS]))
