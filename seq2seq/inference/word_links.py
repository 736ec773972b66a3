"""The stage that gives each finished line its word alignment. alignment.py reads the links from the attention."""

from collections.abc import Sequence

from seq2seq.inference import scoring
from seq2seq.inference.alignment import TranslatedLine, align
from seq2seq.inference.lines import Line
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel


def add_alignments(lines: Sequence[Line], loaded: LoadedModel, workers: Workers) -> None:
    """Link the words of each line's source with those of its first candidate."""
    translated = [TranslatedLine(line.source, line.translation, _encoded_pieces(line, loaded)) for line in lines]
    for line, links in zip(lines, align(loaded, workers, translated), strict=True):
        line.alignment = links


def _encoded_pieces(line: Line, loaded: LoadedModel) -> list[scoring.EncodedPair]:
    """Return what the model read and wrote. A translation that it did not write, such as a memory's, is encoded now."""
    end = loaded.tokenizers.target.end
    if line.pieces:
        return [scoring.EncodedPair(piece.ids, [*piece.hypotheses[0].tokens, end]) for piece in line.pieces]
    if not line.translation:
        return []
    return [pair for pair in scoring.encode_pairs(loaded, [line.source], [line.translation]) if pair.scorable]
