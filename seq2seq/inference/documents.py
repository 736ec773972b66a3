"""Translating a file that keeps its own form: a catalogue, subtitles or a web page."""

from pathlib import Path

from seq2seq.documents.recognition import InputKind, recognise
from seq2seq.errors import InputError
from seq2seq.inference.filling import Filler
from seq2seq.inference.keywords import Keywords
from seq2seq.inference.prose import translate_file
from seq2seq.inference.translator import Translator


def translate_document(path: Path, translator: Translator, keywords: Keywords, redraft: bool) -> bytes:
    check_options(keywords)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    kind = recognise(path)
    if kind is InputKind.LINES:
        raise InputError(f"{path} is not a catalogue (PO or XLIFF), subtitles (SRT or WebVTT) or HTML.")
    if kind.is_catalogue:
        filler = Filler(translator, keywords, redraft)
        return filler.fill(filler.open(path, kind)).content
    if redraft:
        raise InputError(f"--redraft is for catalogues, and {path} is none.")
    return translate_file(path, kind, translator, keywords)


def check_options(keywords: Keywords) -> None:
    if keywords.get("nbest") not in (None, 1) or keywords.get("alignment"):
        raise InputError("A document keeps its own form, so --nbest and --alignment do not apply to it.")
