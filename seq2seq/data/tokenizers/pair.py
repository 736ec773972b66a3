"""The tokenizers of a model's two sides, which are often one and the same."""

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
from seq2seq.data.tokenizers.marian import MarianTokenizer
from seq2seq.data.tokenizers.markers import find_marks
from seq2seq.data.tokenizers.subwords import SubwordTokenizer
from seq2seq.data.tokenizers.symbols import RESERVED, SymbolTokenizer
from seq2seq.data.unpacking import read_whole
from seq2seq.errors import InputError, MalformedFileError
from seq2seq.text.normalization import normalize

log = logging.getLogger(__name__)

Side = Literal["joint", "source", "target"]
PairReader = Callable[[], Iterable[tuple[str, str]]]  # each call starts a new pass over the training pairs

_DEFAULT_SYMBOLS = 30_000
_CHUNK_TEXTS = 200_000
_LISTED_MARKS = (*RESERVED, "<END>", "<START>", "<UNK>", "[SEP]", "[CLS]")  # in the vocabulary files of other toolkits


@dataclass(frozen=True)
class Tokenizers:
    source: Tokenizer
    target: Tokenizer

    @classmethod
    def train(
        cls,
        settings: TokenizerSettings,
        sources: Sequence[str],
        targets: Sequence[str],
        features: bool = False,
        corpus: PairReader | None = None,
    ) -> "Tokenizers":
        """Train on `sources` and `targets`. `features` says whether the sources have any.

        If these are only a sample, `corpus` reads all the pairs. Words and characters are counted over those, since a
        model can never write one that its vocabulary lacks. Subwords can spell any text, so the sample serves them.
        """

        def make(own: SideTokenizer, sample: Sequence[str], side: Side, marks: Sequence[str]) -> Tokenizer:
            return _make(own, sample, _texts(corpus, side) if corpus else sample, side, marks)

        marks = find_marks(sources, features)
        if not settings.source and not settings.target:
            joint = make(settings, [*sources, *targets], "joint", marks)
            return cls(joint, joint)
        return cls(
            make(settings.source or settings, sources, "source", marks),
            make(settings.target or settings, targets, "target", find_marks(targets, False)),
        )

    def extended(self, corpus: PairReader, features: bool = False) -> "Tokenizers":
        """Add the corpus's new marks and characters, or its words to a word tokenizer. Old tokens keep their ids."""
        marks = find_marks(_texts(corpus, "source"), features)
        if self.source is self.target:
            joint = _extended(self.target, _texts(corpus, "joint"), marks)
            return Tokenizers(joint, joint)
        return Tokenizers(
            _extended(self.source, _texts(corpus, "source"), marks),
            _extended(self.target, _texts(corpus, "target"), find_marks(_texts(corpus, "target"), False)),
        )

    @classmethod
    def for_monolingual(cls, settings: TokenizerSettings, passages: Sequence[str]) -> "Tokenizers":
        joint = _make(settings, passages, passages, "joint", (), layout=True)
        if joint.decode(joint.encode(["\n"])[0][:-1]) != "\n":
            raise InputError(f"data.tokenizer.path: {settings.path} does not keep line ends, as a language model must.")
        return cls(joint, joint)

    @classmethod
    def load(cls, types: Mapping[Side, StoredType], read: Callable[[str], bytes]) -> "Tokenizers":
        """The inverse of `types` and `files`. Raises MalformedFileError if they are malformed."""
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
        return {_file_name(side, tokenizer.type): tokenizer.to_bytes() for side, tokenizer in self.sides().items()}


def _file_name(side: Side, type: StoredType) -> str:
    own = "" if side == "joint" else f".{side}"
    if type in ("huggingface", "marian"):
        return f"tokenizer{own}.json"
    return f"tokenizer{own}.model" if type in ("bpe", "unigram") else f"symbols{own}.json"


def _texts(corpus: PairReader, side: Side) -> Iterator[str]:
    """Yield the texts that this side's tokenizer has to cover. Nothing is read until the first is asked for."""
    if side == "joint":
        yield from chain.from_iterable(corpus())
    else:
        yield from (source if side == "source" else target for source, target in corpus())


def _extended(tokenizer: Tokenizer, texts: Iterator[str], marks: Sequence[str]) -> Tokenizer:
    if isinstance(tokenizer, SymbolTokenizer):  # it picks the commonest new symbols, so it has to count them all
        return tokenizer.extended(texts, marks)
    while chunk := list(islice(texts, _CHUNK_TEXTS)):
        tokenizer = tokenizer.extended(chunk, marks)
    return tokenizer


def _make(
    settings: SideTokenizer,
    sample: Sequence[str],
    all_texts: Iterable[str],
    side: Side,
    marks: Sequence[str],
    layout: bool = False,
) -> Tokenizer:
    tokenizer: Tokenizer
    if settings.path:
        return reuse(Path(settings.path).expanduser(), settings.type)
    if settings.type == "bpe" or settings.type == "unigram":
        tokenizer = SubwordTokenizer.train(settings.type, sample, settings.vocab_size, layout, marks)
    else:
        tokenizer = SymbolTokenizer.train(settings.type, all_texts, settings.vocab_size or _DEFAULT_SYMBOLS, marks)
    if settings.vocab_size and tokenizer.size < settings.vocab_size:
        log.info(
            "The text is too small for %d tokens, so the size of the %s vocabulary is lowered to %d.",
            *(settings.vocab_size, side, tokenizer.size),
        )
    return tokenizer


def reuse(path: Path, type: TokenizerType) -> Tokenizer:
    """A SentencePiece model, a vocabulary from one of our model folders, or a text file with a token on each line."""
    if path.suffix.lower() not in (".model", ".spm", ".json"):
        tokens = dict.fromkeys(normalize(line.partition("\t")[0]) for line in read_lines(path, "utf-8"))
        symbols = [token for token in tokens if token and token not in _LISTED_MARKS]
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
