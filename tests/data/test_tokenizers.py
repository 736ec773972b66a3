import io
import random
import unicodedata

import pytest
import sentencepiece

from helpers import toy_pairs, write_lines
from seq2seq import InputError
from seq2seq.config.settings import TokenizerSettings
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.data.tokenizers.subwords import SubwordTokenizer
from seq2seq.text.normalization import normalize

TRICKY = [
    "<unk> </s> <s>",
    "▁",
    "a▁b ▁ c▁",
    "<0x41>",
    "x² ｆ ŉ ﬁ",
    "a\xa0b \xa0c",
    "👩\u200d👧",
    "한국어",
    "▅",
    "\ufeffx",
]


def train(texts=None, **settings):
    sources, targets = (texts, texts) if texts else zip(*toy_pairs(100), strict=True)
    tokenizers = Tokenizers.train(TokenizerSettings(**settings), sources, targets)
    return Tokenizers.load(tokenizers.types(), tokenizers.files().__getitem__)


def round_trip(tokenizer, text):
    (ids,) = tokenizer.encode([normalize(text)])
    assert ids[-1] == tokenizer.end
    assert not {tokenizer.end, tokenizer.start, tokenizer.unknown} & set(ids[:-1])
    return normalize(tokenizer.decode(ids[:-1]))


def random_text(rng):
    ranges = [(0x20, 0x7F), (0x20, 0x21), (0, 0x400), (0x300, 0x370), (0x2000, 0x2600), (0xE000, 0x110000), (0, 0xD800)]
    return "".join(chr(rng.randrange(*rng.choice(ranges))) for _ in range(rng.randrange(30)))


def test_the_rule_for_spaces():
    assert normalize(" a \t b\r\x85\u2028\u2029\v\fc  ") == "a b c"
    assert normalize("a\xa0b\u200dc\u3000d") == "a\xa0b\u200dc\u3000d"
    assert normalize(" \xa0\u3000") == ""
    assert normalize("E\u0301 x²", lowercase=True) == "é x²"


@pytest.mark.parametrize("type", ["bpe", "unigram"])
@pytest.mark.parametrize("seen", [False, True])
def test_any_text_comes_back_from_subwords_as_its_composed_form(type, seen):
    rng = random.Random(0)
    texts = [*TRICKY, *(random_text(rng) for _ in range(2000))]
    tokenizer = train([normalize(text) for text in texts[:200] if text.strip()] if seen else None, type=type).source
    breaks = dict.fromkeys(map(ord, "\t\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")
    for text in texts:
        spaced = " ".join(filter(None, text.translate(breaks).split(" "))) if text.strip() else ""
        assert round_trip(tokenizer, text) == unicodedata.normalize("NFC", spaced)


@pytest.mark.parametrize("type", ["word", "char"])
def test_any_symbol_survives_saving(type):
    tokenizer = train(TRICKY, type=type).source
    assert [round_trip(tokenizer, text) for text in TRICKY] == TRICKY
    assert tokenizer.encode(["ж"]) == [[tokenizer.unknown, tokenizer.end]]


def test_characters_are_decomposed_inside():
    assert round_trip(train(["한", "구"], type="char").source, "훈") == "훈"


def test_each_side_can_have_its_own():
    tokenizers = train(source={"type": "char"}, target={"type": "word", "vocab_size": 5})
    assert tokenizers.types() == {"source": "char", "target": "word"}
    assert tokenizers.target.size == 5


def test_a_long_line_is_learned_from():
    tokenizer = train(["жираф " * 5000]).source
    assert len(tokenizer.encode(["жираф"])[0]) == 2


def test_more_characters_than_tokens():
    text = ["".join(chr(0x4E00 + i) for i in range(50))] * 200 + [chr(0x5000 + i) for i in range(100)]
    tokenizer = train(text, vocab_size=330).source
    assert tokenizer.size <= 330
    assert round_trip(tokenizer, text[-1]) == text[-1]
    with pytest.raises(InputError, match=r"vocab_size is 100.*at least 3\d\d"):
        train(text, vocab_size=100)
    assert train([chr(0x4E00 + i) for i in range(5000)]).source.size > 5000


def test_reusing_a_file(tmp_path):
    for type, name in (("unigram", "tokenizer.model"), ("word", "symbols.json")):
        files = train(type=type).files()
        (tmp_path / name).write_bytes(files[name])
        assert train(["other text"], path=tmp_path / name).files() == files
    vocabulary = write_lines(tmp_path / "vocab.txt", ["<unk>\t0", "two\t7", "one\t5"])
    assert train(path=vocabulary).source.encode(["one two three"]) == [[4, 3, 0, 2]]
    with pytest.raises(InputError, match="not a SentencePiece model"):
        train(path=vocabulary.rename(tmp_path / "vocab.model"))


def test_angle_brackets_are_ordinary_text_where_there_are_no_features():
    tokenizer = Tokenizers.train(TokenizerSettings(type="word"), ["⟨a⟩ see ⟨b⟩, then"], ["x"]).source
    assert tokenizer.decode(tokenizer.encode(["see ⟨b⟩, then"])[0][:-1]) == "see ⟨b⟩, then"


def test_a_vocabulary_file_that_is_nested_deeply_is_refused(tmp_path):
    (tmp_path / "symbols.json").write_text("[" * 100_000)
    with pytest.raises(InputError, match=r"symbols\.json cannot be used: it is nested too deeply"):
        train(path=str(tmp_path / "symbols.json"))


@pytest.mark.parametrize("type", ["bpe", "unigram", "word", "char"])
def test_a_tokenizer_says_what_its_tokens_are(type):
    texts = ["sun flower", "flow er"] * 20
    tokenizer = Tokenizers.train(TokenizerSettings(type=type), texts, texts).source
    (ids,) = tokenizer.encode(["sunflow 猫"])
    assert tokenizer.spells_any_text == (tokenizer.unknown not in ids)
    assert tokenizer.splits_into_characters == (type == "char")
    assert tokenizer.splits_into_words == (len(ids) - 1 == 2)


def test_subwords_without_byte_fallback_do_not_claim_to_spell_any_text():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["sun flower"]), model_writer=model, model_type="bpe", vocab_size=20, minloglevel=2
    )
    tokenizer = SubwordTokenizer("bpe", model.getvalue())
    assert tokenizer.unknown in tokenizer.encode(["猫"])[0]
    assert not tokenizer.spells_any_text
