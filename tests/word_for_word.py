"""A stand-in for a model in tests of documents: it translates word for word, and so knows its alignment."""

import re

from seq2seq.documents.passages import Translation


def translated(prose, change=str.upper, reverse=False):
    def translation(passage):
        words = [re.sub(r"[^\W\d]+", lambda word: change(word[0]), one) for one in passage.text.split()]
        order = list(range(len(words)))[:: -1 if reverse and not passage.codes else 1]
        return Translation(" ".join(words[i] for i in order), [(i, at) for at, i in enumerate(order)])

    return prose.translated([translation(passage) for passage in prose.passages])
