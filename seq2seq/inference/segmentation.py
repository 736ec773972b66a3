"""The stages between text and tokens: from a line to its encoded pieces, and from their hypotheses back to a line."""

from collections.abc import Sequence

from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.inference.lines import Line, Piece
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.results import Candidate
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text import sentences
from seq2seq.text.normalization import normalize

_LINES_FOR_THREADS = 100  # With fewer lines, starting the tokenizer's threads takes longer than they save.


def tokenize(lines: Sequence[Line], loaded: LoadedModel, options: DecodingOptions, threads: int) -> None:
    """Give each line its pieces: none if it is blank, and one unless it is split into sentences or is too long.

    Only a line that has to be cut for its length is tokenised again, piece by piece.
    """
    tokenizer, longest, far_longer = loaded.tokenizers.source, loaded.text.longest_source, loaded.text.far_longer
    texts = [line.text for line in lines]
    if len(texts) <= _LINES_FOR_THREADS:
        threads = 1
    if options.split_sentences:
        all_pieces = sentences.cut(texts, tokenizer, far_longer, loaded.tag_set, threads)
        for line, pieces in zip(lines, all_pieces, strict=True):
            _set_pieces(line, pieces, options)
        return
    for line, text, ids in zip(lines, texts, tokenizer.encode(texts, threads), strict=True):
        if len(ids) > far_longer:
            (pieces,) = sentences.cut([text], tokenizer, longest, loaded.tag_set)
            _set_pieces(line, pieces, options)
            if len(pieces) > 1:
                line.warnings.append(WarningCode.LONG_SOURCE)
        elif text and (line.terms or line.masked):
            _set_pieces(line, [(text, ids)], options)
        elif text:  # Nearly every line is like this.
            line.pieces = [Piece(text, ids, (line.number, 0))]


def detokenize(lines: Sequence[Line], tokenizer: Tokenizer, options: DecodingOptions) -> None:
    """Make each line's candidates from the hypotheses of its pieces. A line gets none if a piece has none."""
    if options.nbest == 1:  # Nearly every line is one piece that needed no protection, so those have a quick way.
        simple = [(line, line.pieces[0]) for line in lines if len(line.pieces) == 1 and not line.pieces[0].letters]
        best = [(line, piece.hypotheses[0]) for line, piece in simple if piece.hypotheses and not piece.protected]
        for (line, hypothesis), text in zip(best, tokenizer.decode_all([one.tokens for _, one in best]), strict=True):
            line.nbest = [Candidate(text=normalize(text), score=hypothesis.score)]
    for line in lines:
        if line.nbest or not all(piece.hypotheses for piece in line.pieces):
            continue
        candidates = [_join(line.pieces, rank, tokenizer, options.penalty) for rank in range(options.nbest)]
        if not options.sampling:  # Sorted samples would no longer be independent draws.
            candidates.sort(key=lambda candidate: -candidate.score)
        line.nbest = candidates


def _set_pieces(line: Line, encoded: Sequence[tuple[str, list[int]]], options: DecodingOptions) -> None:
    """Make the pieces, and tell each one which of the line's terms and stand-ins its translation must hold.

    The pieces of a split line are looked up in the glossary themselves, since a cut may part the words of a term. The
    line's own terms are needed before it is cut, to choose its stand-ins.
    """
    line.pieces = [Piece(text, ids, (line.number, index)) for index, (text, ids) in enumerate(encoded)]
    for piece in line.pieces:
        if options.glossary and line.terms:
            piece.terms = line.terms if len(line.pieces) == 1 else options.glossary.terms_in(piece.text)
        if line.masked:
            piece.stand_ins = [stand_in for stand_in in line.masked.stand_ins if stand_in in piece.text]


def _join(pieces: Sequence[Piece], rank: int, tokenizer: Tokenizer, length_penalty: float) -> Candidate:
    """Join the hypothesis of this rank from each piece, or the piece's last one if it has fewer."""
    chosen = [piece.hypotheses[min(rank, len(piece.hypotheses) - 1)] for piece in pieces]
    length = sum(len(hypothesis.tokens) + 1 for hypothesis in chosen) or 1
    score = sum(hypothesis.log_prob for hypothesis in chosen) / length**length_penalty
    outputs = [tokenizer.decode(hypothesis.tokens) for hypothesis in chosen]
    texts = [
        piece.protected.finish(text) if piece.protected else text.translate(piece.letters)
        for piece, text in zip(pieces, outputs, strict=True)
    ]
    return Candidate(text=normalize(sentences.join(texts)), score=score)
