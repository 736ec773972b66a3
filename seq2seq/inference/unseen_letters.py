"""The stage that has a model of a word list copy the letters that it has never seen, by markers in their place."""

import itertools
import unicodedata
from collections.abc import Iterable

from seq2seq.inference.lines import Line
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.special_tokens import LETTER_MARKERS, MARKER


def mask_unseen_letters(lines: Iterable[Line], loaded: LoadedModel) -> None:
    """Give each run of unseen letters a marker. If there are too many runs, the last marker takes in all the rest."""
    tokenizer = loaded.tokenizers.source
    for line in lines:
        for piece in line.pieces:
            if tokenizer.unknown not in piece.ids or MARKER.search(piece.text):
                continue
            tags, text = loaded.tag_set.split(piece.text)
            letters = unicodedata.normalize("NFD", text)
            is_unseen = [ids[0] == tokenizer.unknown for ids in tokenizer.encode(list(letters))]
            runs = _runs(is_unseen)
            if len(runs) > len(LETTER_MARKERS):
                last = len(LETTER_MARKERS) - 1
                runs[last:] = [(runs[last][0], runs[-1][1])]
            for marker, (start, stop) in reversed(list(zip(LETTER_MARKERS, runs, strict=False))):
                piece.letters[ord(marker)] = letters[start:stop]
                letters = letters[:start] + marker + letters[stop:]
            piece.text, piece.stand_ins = tags.attach(letters), LETTER_MARKERS[: len(runs)]
            (piece.ids,) = tokenizer.encode([piece.text])
            line.warn(WarningCode.UNKNOWN_TOKEN)


def _runs(flags: list[bool]) -> list[tuple[int, int]]:
    """Return where each run of true values starts and stops."""
    edges = [place for place, (one, other) in enumerate(itertools.pairwise([False, *flags, False])) if one != other]
    return list(zip(edges[::2], edges[1::2], strict=True))
