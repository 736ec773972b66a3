import pytest

from seq2seq.config.settings import TokenizerSettings
from seq2seq.data.tokenizers.marian import MarianTokenizer
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.data.tokenizers.subwords import SubwordTokenizer
from seq2seq.text.special_tokens import SYNTHETIC, Tags, TagSet, with_tabbed_features

TASK = "translate English to German: "
ALL = TagSet((SYNTHETIC, ">>deu<<", "⟨2de⟩", "translate", TASK), features=True)


@pytest.mark.parametrize(
    "prefixes", [(), (SYNTHETIC,), (">>deu<<",), ("⟨2de⟩",), (TASK,), (SYNTHETIC, ">>deu<<"), (TASK, SYNTHETIC)]
)
@pytest.mark.parametrize("suffix", ["", "⟨V⟩", "⟨V⟩⟨PST⟩"])
@pytest.mark.parametrize("text", ["go", "a ⟨b⟩ c", "⟨a b⟩", "⟨only⟩", "a >>deu<<"])
def test_splitting_undoes_attaching(prefixes, suffix, text):
    tags = Tags(prefixes, suffix)
    assert ALL.split(tags.attach(text)) == (tags, text)
    assert ALL.strip(tags.attach(text)) == text
    assert ALL.has_prefix(tags.attach(text), SYNTHETIC) == (SYNTHETIC in prefixes)
    assert ALL.has_prefix(tags.attach(text), ">>deu<<") == (">>deu<<" in prefixes)


def test_what_a_model_does_not_use_as_a_tag_is_text():
    source = ">>fra<<go⟨V⟩"
    assert TagSet((">>deu<<",)).split(source) == (Tags(), source)


def test_an_empty_text_gets_no_tags():
    assert with_tabbed_features(" \tV;PST") == ""
    assert with_tabbed_features("go \tV; past tense") == "go⟨V⟩⟨past_tense⟩"


@pytest.mark.parametrize("type", ["bpe", "unigram", "word", "char"])
@pytest.mark.parametrize(
    ("tag_set", "tags", "tokens"),
    [
        (TagSet((SYNTHETIC,), features=True), Tags((SYNTHETIC,), "⟨V⟩⟨PST⟩"), {SYNTHETIC, "⟨V⟩", "⟨PST⟩"}),
        (TagSet(("⟨2de⟩",)), Tags(("⟨2de⟩",)), {"⟨2de⟩"}),
    ],
)
def test_every_tokenizer_keeps_a_tag_whole(type, tag_set, tags, tokens):
    sources = [tags.attach(word) for word in ("walk", "talk", "go on")]
    tokenizer = Tokenizers.train(TokenizerSettings(type=type), sources, ["x"] * 3, tag_set).source
    assert tokens <= {tokenizer.tokens()[id] for id in tokenizer.encode(sources)[0]}


def test_an_imported_tokenizer_keeps_its_language_tag_and_added_features_whole():
    subwords = SubwordTokenizer.train("unigram", ["walk", "talk"], None)
    marian = MarianTokenizer(subwords.to_bytes(), [*subwords.tokens(), ">>deu<<"])
    source = Tags((">>deu<<",), "⟨V⟩⟨PST⟩").attach("walk")
    extended = Tokenizers(marian, marian).extended(lambda: [(source, "talk")], TagSet(features=True)).source
    first, *middle, verb, past, _ = (extended.tokens()[id] for id in extended.encode([source])[0])
    assert (first, "".join(middle), verb, past) == (">>deu<<", "▁walk", "⟨V⟩", "⟨PST⟩")


def test_a_synthetic_source_keeps_its_language_tag_in_an_imported_tokenizer():
    subwords = SubwordTokenizer.train("unigram", ["walk", "talk"], None)
    marian = MarianTokenizer(subwords.to_bytes(), [*subwords.tokens(), ">>deu<<", ">>fra<<"], default_tag=">>fra<<")
    named, unnamed, real = marian.encode([SYNTHETIC + ">>deu<<walk", SYNTHETIC + "walk", "walk"])
    assert [marian.tokens()[ids[0]] for ids in (named, unnamed)] == [">>deu<<", ">>fra<<"]
    assert named[1:] == unnamed[1:] != real[1:]
