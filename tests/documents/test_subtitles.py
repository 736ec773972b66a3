"""SRT and WebVTT: only the text of the cues changes."""

from pathlib import Path

import pytest

from helpers import s2s
from seq2seq import InputError
from seq2seq.config.settings import ReadingSettings
from seq2seq.data.readers.base import Document
from seq2seq.documents.passages import Translation
from seq2seq.documents.subtitles import Subtitles
from word_for_word import translated

WEBVTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

NOTE a remark
over two lines

first
00:01.000 --> 00:02.000 align:start line:0
<v Anna>«salt &amp; pepper»</v>

00:00:05.000 --> 00:00:06.000
<c.loud>«one»</c> <00:00:05.500>«two» <00:00:05.700>«three».

00:07.000 --> 00:08.000

last
00:09.000 --> 00:10.000
«end»
"""


def subtitles(text):
    return Subtitles(Document(Path("a"), ReadingSettings(), print), text, is_webvtt="WEBVTT" in text)


def srt(*texts, step=2):
    times = [f"00:00:{step * i:02},000 --> 00:00:{step * i + 1:02},500" for i in range(len(texts))]
    return "".join(f"{7 + 2 * i}\n{times[i]}\n{text}\n\n" for i, text in enumerate(texts))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize(
    "template",
    [
        WEBVTT,
        srt(
            "{\\an8}<i>«a dog»\n«runs».</i>",
            '- «who»?\n- <font color="red">«me»</font>!',
            "♪ «la la» ♪",
            "42",
            "10:30 -> 11:00",
            "«a & b»",
        ),
        "00:00:01.000 --> 00:00:02.000 X1:4 X2:5\n«no number»\n\n\n2\n00:00:09,000 --> 00:00:10,000\n«no end»",
    ],
)
def test_all_but_the_text_stays(template, mark, line_end):
    pieces = (mark + template).replace("\n", line_end).replace("»", "«").split("«")
    expected = "".join(piece.upper().replace("AMP", "amp") if i % 2 else piece for i, piece in enumerate(pieces))
    assert translated(subtitles("".join(pieces))) == expected


@pytest.mark.parametrize(
    ("text", "passages"),
    [
        (srt("A dog runs", "<i>on the\nbeach.</i>", "Two men."), ["A dog runs on the beach.", "Two men."]),
        (srt("He lives in", "Paris.", "[door slams]", "and so"), ["He lives in Paris.", "door slams", "and so"]),
        (srt("- Yes\n- no", "JOHN: two"), ["Yes", "no", "two"]),
        (srt("Chapter one", "A dog runs.", step=10), ["Chapter one", "A dog runs."]),
    ],
)
def test_a_sentence_over_several_cues_is_one_passage(text, passages):
    assert [passage.text for passage in subtitles(text).passages] == passages


def test_the_translation_is_shared_out_and_no_cue_is_left_empty():
    cues = subtitles(srt("<i>When it rains,</i>", "the dog\nstays at home."))
    long = Translation("Wenn es einmal regnet, bleibt der Hund zu Hause.")
    assert cues.translated([long]) == srt("<i>Wenn es einmal regnet,</i>", "bleibt\nder Hund zu Hause.")
    short = cues.translated([Translation("Regen.")])
    assert short in (srt("<i>Regen.</i>", "…"), srt("<i>…</i>", "Regen."))


@pytest.mark.parametrize(
    ("text", "line"),
    [(srt("one", "two").replace("00:00:02,000", "00:02"), 6), ("WEBVTT\n\n00:01,000 --> 00:02,000\none\n", 3)],
)
def test_a_cue_that_cannot_be_read_is_named(text, line):
    with pytest.raises(InputError, match=f"line {line}: this cue is malformed"):
        subtitles(text)


@pytest.mark.parametrize(("encoding", "options"), [("utf-16", []), ("windows-1252", ["--encoding=windows-1252"])])
def test_the_command_writes_utf_8(trained, tmp_path, encoding, options):
    (tmp_path / "a.srt").write_bytes(srt("12 €", "one two", "<i>five six</i>").encode(encoding))
    result = s2s("test", "--model", trained, "--input", tmp_path / "a.srt", *options)
    assert result.stdout_bytes.decode("utf-8-sig") == srt("12 €", "eins zwei", "<i>fünf sechs</i>")
