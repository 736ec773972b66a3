import gzip
import struct

import numpy as np
import pytest

import seq2seq
from helpers import NUMBERS, shared_data, toy_config
from seq2seq import InputError
from seq2seq.data.vectors import read_vectors

VECTORS = {"café": [0.6, 0.0, 0.8], "Dog": [0.0, 1.0, 0.0], "dog": [0.0, 0.6, -0.8], "x" * 200: [1.0, 0.0, 0.0]}
WORDS = [None, "dog", "Dog", "DOG", "cat", "café", "x" * 200]
EXPECTED = [VECTORS[word] for word in ("dog", "Dog", "Dog", "café", "x" * 200)]


def text(separator, end="\n", scale=1):
    return "".join(separator.join([word, *(str(scale * x) for x in row)]) + end for word, row in VECTORS.items())


def binary(codebook=()):
    content = struct.pack("<iii", len(VECTORS), 3, len(codebook)) + np.array([codebook] * 3, "<f8").tobytes()
    for word, row in VECTORS.items():
        size = len(word.encode())
        content += bytes([size] if size < 128 else [size % 128 + 128, size // 128]) + word.encode()
        content += bytes(map(codebook.index, row)) if codebook else (5 * np.array(row, "<f4")).tobytes()
    return content


FORMS = {
    "glove": text(" ").encode(),
    "glove, with spaces in a word": (text(" ") + ". . . 1 2 3\n\xa0 1 2 3\n").encode(),
    "word2vec": f"4 3\n{text(' ', ' ' + chr(10), scale=7)}\n".encode(),
    "packed": gzip.compress(text(" ", "\r\n").encode("utf-16")),
    "txt2vec": text("\t", scale=3).encode(),
    "txt2vec binary": binary(),
    "txt2vec quantised": binary([0.0, 0.6, 0.8, -0.8, 1.0]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(tmp_path, form):
    (tmp_path / "vectors").write_bytes(FORMS[form])
    ids, rows = read_vectors(tmp_path / "vectors", WORDS)
    assert ids == [1, 2, 3, 5, 6]
    np.testing.assert_allclose(rows, EXPECTED, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cat 1 2 3\ndog 1 2\n", "line 2: the word is not followed by 3 numbers"),
        (b"cat 1 2 3\ndog 1 nan 2\n", "line 2: the word is not followed by 3 finite"),
        (b"dog 0,5 1,5\n", "line 1"),
        (b"hund 1 2\n", "for no word of the vocabulary"),
        (b"", "is empty"),
        (b"1 2\ndog " + np.array([0.3, -0.0], "<f4").tobytes(), "word2vec's binary form"),
        (struct.pack("<iii", 793712314, 12, 100), "fastText model"),
        (struct.pack("<iiid", 1, 1, 1, 0.5) + b"\x03dog\x01", "not a whole file"),  # a code that the codebook lacks
        (struct.pack("<iii", 1, 1, 0) + b"\x03dog" + struct.pack("<f", np.inf), "not a whole file"),
        (binary()[:-3], "not a whole file"),
        (struct.pack("<iii", 2**31 - 1, 60_000, 0), "not a whole file"),
    ],
)
def test_bad_files_are_named(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / "vectors", WORDS)


@pytest.mark.parametrize(("name", "width"), [("lee_fasttext.vec", 10), ("test_glove.txt", 50)])
def test_real_files(name, width):
    assert read_vectors(shared_data(f"formats/vectors/{name}"), ["the", "zzzz"]).rows.shape == (1, width)


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("sides", [["source"], ["target"], ["source", "target"]])
def test_training_starts_from_them_and_can_keep_them(tmp_path, capsys, sides, freeze):
    words = {"source": list(NUMBERS)[:3], "target": list(NUMBERS.values())[:3]}
    rows = {"source": np.eye(3, 5), "target": np.eye(3, 32)}
    for side in sides:
        lines = [f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words[side], rows[side], strict=True)]
        (tmp_path / side).write_text("".join(lines), "utf-8")
    vectors = {side: str(tmp_path / side) for side in sides} | {"freeze": freeze}
    config = toy_config(
        tmp_path,
        model__vectors=vectors,
        train__max_steps=3,
        train__learning_rate=0.003,
        data__tokenizer={"source": "word", "target": "word"},
    )
    seq2seq.train(config)
    config["train"]["max_steps"] = 5
    loaded, log = seq2seq.load(seq2seq.train(config))._loaded, capsys.readouterr().err
    for side in sides:
        assert f"covers 3 of the 6 {side} words (50.0%)" in log
        table = (loaded.network.source_embedding if side == "source" else loaded.network.embedding).weight.numpy()
        found = table[getattr(loaded.tokenizers, side).encode([" ".join(words[side])])[0][:-1]]
        np.testing.assert_allclose(found, rows[side], atol=0.1)
        assert np.array_equal(found, rows[side]) == freeze
