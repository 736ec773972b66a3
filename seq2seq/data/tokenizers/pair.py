"""Train, extend, save and load the tokenizers of a model's source and target sides."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from seq2seq.config.settings import SideTokenizer, TokenizerSettings, TokenizerType
from seq2seq.data.lines import read_lines
from seq2seq.data.tokenizers.base import StoredType, Tokenizer
from seq2seq.data.tokenizers.huggingface import HuggingFaceTokenizer
from seq2seq.data.tokenizers.imported import ImportedTokenizer
from seq2seq.data.tokenizers.marian import MarianTokenizer
from seq2seq.data.tokenizers.markers import find_special_tokens
from seq2seq.data.tokenizers.subwords import SubwordTokenizer
from seq2seq.data.tokenizers.symbols import RESERVED, SymbolTokenizer
from seq2seq.data.tokenizers.t5 import T5Tokenizer
from seq2seq.data.unpacking import read_whole
from seq2seq.errors import InputError, MalformedFileError
from seq2seq.text.normalization import normalize
from seq2seq.text.special_tokens import NO_TAGS, TagSet

log = logging.getLogger(__name__)

Side = Literal["joint", "source", "target"]
PairReader = Callable[[], Iterable[tuple[str, str]]]  # each call starts a new pass over the training pairs

_DEFAULT_SYMBOLS = 30_000
_CHUNK_TEXTS = 200_000
# The reserved tokens that the vocabulary files of other toolkits list among their words.
_FOREIGN_RESERVED = (*RESERVED, "<END>", "<START>", "<UNK>", "[SEP]", "[CLS]")


@dataclass(frozen=True)
class Tokenizers:
    """The tokenizers of both sides. With a joint vocabulary, `source` and `target` are the same object."""

    source: Tokenizer
    target: Tokenizer

    @classmethod
    def train(
        cls,
        settings: TokenizerSettings,
        sources: Sequence[str],
        targets: Sequence[str],
        tags: TagSet = NO_TAGS,
        corpus: PairReader | None = None,
    ) -> "Tokenizers":
        """Train on `sources` and `targets`. `tags` are the tags that the sources may have.

        If these are only a sample, `corpus` reads all the pairs. Words and characters are counted over those, since a
        model can never write one that its vocabulary lacks. Subwords can spell any text, so the sample serves them.
        """

        def make(own: SideTokenizer, sample: Sequence[str], side: Side, special_tokens: Sequence[str]) -> Tokenizer:
            return _make(own, sample, _texts(corpus, side) if corpus else sample, side, special_tokens)

        special_tokens = find_special_tokens(sources, tags)
        if not settings.source and not settings.target:
            joint = make(settings, [*sources, *targets], "joint", special_tokens)
            return cls(joint, joint)
        return cls(
            make(settings.source or settings, sources, "source", special_tokens),
            make(settings.target or settings, targets, "target", find_special_tokens(targets)),
        )

    def extended(self, corpus: PairReader, tags: TagSet = NO_TAGS) -> "Tokenizers":
        """Add the corpus's new special tokens and characters (or words, to a word tokenizer). Old ids stay the same."""
        special_tokens = find_special_tokens(_texts(corpus, "source"), tags)
        if self.source is self.target:
            joint = _extended(self.target, _texts(corpus, "joint"), special_tokens)
            return Tokenizers(joint, joint)
        source, target = _extended(self.source, _texts(corpus, "source"), special_tokens), self.target
        target_tokens = find_special_tokens(_texts(corpus, "target"))
        is_shared = self.source.tokens() == target.tokens()
        if is_shared and isinstance(source, ImportedTokenizer) and isinstance(target, ImportedTokenizer):
            # Both sides gain the same tokens, so that they keep their one embedding.
            target = _extended(target.changed(source.tokens()), _texts(corpus, "target"), target_tokens)
            return Tokenizers(source.changed(target.tokens()), target)
        return Tokenizers(source, _extended(target, _texts(corpus, "target"), target_tokens))

    @classmethod
    def for_monolingual(cls, settings: TokenizerSettings, passages: Sequence[str]) -> "Tokenizers":
        """Train one tokenizer for a language model. It keeps spaces, tabs and line ends."""
        joint = _make(settings, passages, passages, "joint", (), layout=True)
        if joint.decode(joint.encode(["\n"])[0][:-1]) != "\n":
            raise InputError(f"data.tokenizer.path: {settings.path} does not keep line ends, as a language model must.")
        return cls(joint, joint)

    @classmethod
    def load(cls, types: Mapping[Side, StoredType], read: Callable[[str], bytes]) -> "Tokenizers":
        """Rebuild the tokenizers from what `types` and `files` returned, or raise MalformedFileError."""
        if set(types) not in ({"joint"}, {"source", "target"}):
            raise MalformedFileError("there must be a joint tokenizer, or one for each side")
        sides: dict[Side, Tokenizer] = {}
        for side, type in types.items():
            name = _file_name(side, type)
            try:
                if type == "bpe" or type == "unigram":
                    sides[side] = SubwordTokenizer(type, read(name))
                elif type == "marian":
                    sides[side] = MarianTokenizer.from_bytes(read(name))
                elif type == "t5":
                    sides[side] = T5Tokenizer.from_bytes(read(name))
                elif type == "huggingface":
                    sides[side] = HuggingFaceTokenizer(read(name))
                else:
                    sides[side] = SymbolTokenizer.from_bytes(read(name))
            except MalformedFileError as error:
                raise MalformedFileError(f"{name}: {error}") from None
        return cls(sides.get("source") or sides["joint"], sides.get("target") or sides["joint"])

    def sides(self) -> dict[Side, Tokenizer]:
        return {"joint": self.target} if self.source is self.target else {"source": self.source, "target": self.target}

    def types(self) -> dict[Side, StoredType]:
        return {side: tokenizer.type for side, tokenizer in self.sides().items()}

    def files(self) -> dict[str, bytes]:
        """Return the content of each tokenizer's file, by the file's name."""
        return {_file_name(side, tokenizer.type): tokenizer.to_bytes() for side, tokenizer in self.sides().items()}


def _file_name(side: Side, type: StoredType) -> str:
    own = "" if side == "joint" else f".{side}"
    if type in ("huggingface", "marian", "t5"):
        return f"tokenizer{own}.json"
    return f"tokenizer{own}.model" if type in ("bpe", "unigram") else f"symbols{own}.json"


def _texts(corpus: PairReader, side: Side) -> Iterator[str]:
    """Yield the texts that this side's tokenizer has to cover. Nothing is read until the first is asked for."""
    if side == "joint":
        yield from chain.from_iterable(corpus())
    else:
        yield from (source if side == "source" else target for source, target in corpus())


def _extended(tokenizer: Tokenizer, texts: Iterator[str], special_tokens: Sequence[str]) -> Tokenizer:
    if isinstance(tokenizer, SymbolTokenizer):  # it picks the commonest new symbols, so it has to count them all
        return tokenizer.extended(texts, special_tokens)
    while chunk := list(islice(texts, _CHUNK_TEXTS)):
        tokenizer = tokenizer.extended(chunk, special_tokens)
    return tokenizer


def _make(
    settings: SideTokenizer,
    sample: Sequence[str],
    all_texts: Iterable[str],
    side: Side,
    special_tokens: Sequence[str],
    layout: bool = False,
) -> Tokenizer:
    """Load the tokenizer that `settings.path` names, or else train one: subwords on `sample`, others on `all_texts`."""
    tokenizer: Tokenizer
    if settings.path:
        return reuse(Path(settings.path).expanduser(), settings.type)
    if settings.type == "bpe" or settings.type == "unigram":
        tokenizer = SubwordTokenizer.train(settings.type, sample, settings.vocab_size, layout, special_tokens)
    else:
        tokenizer = SymbolTokenizer.train(
            settings.type, all_texts, settings.vocab_size or _DEFAULT_SYMBOLS, special_tokens
        )
    if settings.vocab_size and tokenizer.size < settings.vocab_size:
        log.info(
            "The text is too small for %d tokens, so the size of the %s vocabulary is lowered to %d.",
            *(settings.vocab_size, side, tokenizer.size),
        )
    return tokenizer


def reuse(path: Path, type: TokenizerType) -> Tokenizer:
    """Load a SentencePiece model, a vocabulary from one of our model folders, or a text file of one token a line."""
    if path.suffix.lower() not in (".model", ".spm", ".json"):
        tokens = dict.fromkeys(normalize(line.partition("\t")[0]) for line in read_lines(path, "utf-8"))
        symbols = [token for token in tokens if token and token not in _FOREIGN_RESERVED]
        if not symbols:
            raise InputError(f"data.tokenizer.path: {path} lists no tokens.")
        if type == "char":
            return SymbolTokenizer.train("char", [" ", *symbols], _DEFAULT_SYMBOLS)
        return SymbolTokenizer("word", symbols)
    content = read_whole(path)
    try:
        if path.suffix.lower() == ".json":
            return SymbolTokenizer.from_bytes(content)
        return SubwordTokenizer("unigram" if type == "unigram" else "bpe", content)
    except MalformedFileError as error:
        raise InputError(f"data.tokenizer.path: {path} cannot be used: {error}.") from None
