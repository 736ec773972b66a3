"""Word alignments: on the toy language, whose links are known, and on made-up attention for every kind of token."""

from types import SimpleNamespace

import numpy as np
import pytest

from helpers import NUMBERS, small_network
from seq2seq.data.tokenizers.marian import MarianTokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.data.tokenizers.subwords import SubwordTokenizer
from seq2seq.data.tokenizers.symbols import SymbolTokenizer
from seq2seq.inference.alignment import TranslatedLine, align
from seq2seq.inference.loading import read_ensemble
from seq2seq.inference.scoring import EncodedPair, encode_pairs
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel, TextProfile
from seq2seq.text.special_tokens import MARKERS

MARKER = MARKERS[0]
TEXTS = ["the red dog runs. a cat, go⟨V⟩⟨PST⟩ café", f"der rote hund läuft. k æ t {MARKER}"]


def as_lines(loaded, pairs):
    return [TranslatedLine(*pair, encode_pairs(loaded, pair[:1], pair[1:])) for pair in pairs]


def shuffled_pairs(count):
    """No word comes twice in a sentence, so each has just one right link."""
    random = np.random.default_rng(0)
    sentences = [random.permutation(list(NUMBERS))[: random.integers(3, 7)] for _ in range(count)]
    return [(" ".join(words), " ".join(NUMBERS[word] for word in words)) for words in sentences]


@pytest.mark.parametrize(("members", "precision"), [(1, "float32"), (2, "float32"), (1, "int8")])
def test_the_toy_language_is_aligned_word_for_word(trained, members, precision):
    loaded = read_ensemble([trained, trained / "checkpoints/step-350"][:members], precision)
    pairs = shuffled_pairs(40)
    found = align(loaded, Workers(2), as_lines(loaded, pairs))
    for links, (_, target) in zip(found, pairs, strict=True):
        assert sorted(word for _, word in links) == list(range(len(target.split())))
    assert np.mean([source == target for links in found for source, target in links]) > 0.9


def tokenizer_of(kind):
    special_tokens = [MARKER, "⟨PST⟩", "⟨V⟩"]
    if kind in ("word", "char"):
        return SymbolTokenizer.train(kind, TEXTS, 100, special_tokens)
    subwords = SubwordTokenizer.train("unigram" if kind == "unigram" else "bpe", TEXTS, 310, False, special_tokens)
    if kind == "marian":
        return MarianTokenizer(subwords.to_bytes(), [*subwords.tokens(), ">>deu<<"], default_tag=">>deu<<")
    return subwords


@pytest.fixture(scope="module", params=["word", "char", "bpe", "unigram", "marian"])
def tokenizer(request):
    return tokenizer_of(request.param)


def copying_model(tokenizer, sink=None):
    """Each target token looks at the source tokens that equal it, and hardest of all at `sink`."""

    def attention_weights(batch):
        sources = np.split(batch.source.ids, batch.source.offsets[1:-1])
        weights = np.zeros((1, 1, len(batch.target.ids), max(map(len, sources))))
        for source, start, stop in zip(sources, batch.target.offsets, batch.target.offsets[1:], strict=False):
            scores = (batch.target.ids[start:stop, None] == source) + 3 * (source == sink) + 1e-6
            weights[0, 0, start:stop, : len(source)] = scores / scores.sum(1, keepdims=True)
        return [weights]

    return SimpleNamespace(
        translation_model=lambda: SimpleNamespace(attention_weights=attention_weights),
        tokenizers=Tokenizers(tokenizer, tokenizer),
        text=TextProfile(),
    )


def links_of(tokenizer, source, translation, pieces=None, sink=None):
    """`pieces` are the texts that the model read and wrote, if they differ from the user's."""
    encoded = [EncodedPair(*tokenizer.encode(piece)) for piece in pieces or [(source, translation)]]
    (links,) = align(copying_model(tokenizer, sink), Workers(1), [TranslatedLine(source, translation, encoded)])
    return links


def test_tokens_are_gathered_into_words(tokenizer):
    assert links_of(tokenizer, "dog runs cat,", "cat, dog runs") == [(0, 1), (1, 2), (2, 0)]


def test_words_are_those_of_the_users_text(tokenizer):
    pieces = [("dog runs. café", "café dog")]
    assert links_of(tokenizer, "  DOG \t runs.  Cafe\u0301 ", "Café Dog", pieces) == [(0, 1), (2, 0)]


def test_the_pieces_of_a_line_count_on_from_each_other(tokenizer):
    pieces = [("dog runs.", "runs. dog"), ("cat, dog", "dog cat,")]
    expected = [(0, 1), (1, 0), (2, 3), (3, 2)]
    assert links_of(tokenizer, "dog runs. cat, dog", "runs. dog dog cat,", pieces) == expected


def test_a_placeholder_with_spaces_shifts_no_word(tokenizer):
    pieces = [(f"dog {MARKER} runs.", f"runs. dog {MARKER}")]
    links = links_of(tokenizer, "dog {0, number} runs.", "runs. dog {0, number}", pieces)
    assert [link for link in links if link[1] < 2] == [(0, 1), (3, 0)]
    assert [source in (1, 2) for source, target in links if target >= 2] == [True]


@pytest.mark.parametrize("kind", ["word", "char", "bpe"])
def test_unknown_characters_and_features_shift_no_word(kind):
    tokenizer = tokenizer_of(kind)
    assert links_of(tokenizer, "猫が dog runs.", "runs. dog 猫が") == [(0, 2), (1, 1), (2, 0)]
    assert links_of(tokenizer, "go\tV;PST", "go PST", [("go⟨V⟩⟨PST⟩", "go ⟨PST⟩")]) == [(0, 0), (1, 1)]


def test_each_phoneme_of_a_pronunciation_comes_from_the_one_word():
    assert links_of(tokenizer_of("char"), "cat", "k æ t") == [(0, 0), (0, 1), (0, 2)]


@pytest.mark.parametrize("sink", [".", "</s>"])
def test_a_token_that_draws_attention_from_everywhere_takes_no_link(sink):
    tokenizer = tokenizer_of("char")
    links = links_of(tokenizer, "d o g t.", "g o d t.", sink=tokenizer.tokens().index(sink))
    assert links == [(0, 2), (1, 1), (2, 0), (3, 3)]


def test_a_blank_line_has_no_links():
    model = copying_model(tokenizer_of("word"))
    assert align(model, Workers(1), []) == []
    lines = [TranslatedLine("", "", []), *as_lines(model, [("dog", "dog"), ("dog", ""), ("", "dog")])]
    assert align(model, Workers(1), lines) == [[], [(0, 0)], [], []]


@pytest.mark.usefixtures("_every_device")
def test_members_of_any_kind_and_depth_align_alike_in_any_batch():
    tokenizer = tokenizer_of("word")
    kinds = [{"decoder_layers": 1}, {"decoder_layers": 5}, {"encoder": "bilstm", "decoder": "lstm"}]
    first, *others = (small_network(vocab_size=tokenizer.size, **kind) for kind in kinds)
    loaded = LoadedModel(first, Tokenizers(tokenizer, tokenizer), TextProfile(), tuple(others))
    lines = as_lines(loaded, [("the red dog", "der rote hund"), ("a", "k æ t"), ("a dog runs. a cat,", "hund läuft.")])
    together = align(loaded, Workers(1), lines)
    assert [len(links) for links in together] == [3, 3, 2]
    assert together == [align(loaded, Workers(1), [line])[0] for line in lines]
