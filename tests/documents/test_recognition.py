"""Which inputs are documents, which are refused, and which are plain lines."""

import gzip

import pytest

from catalogues import header, xliff_1
from helpers import s2s
from seq2seq import InputError
from seq2seq.documents.recognition import InputKind, recognise

PO = header() + 'msgid "one two"\nmsgstr ""\n'
STRUCTURED = {
    "a.json": '{"open": "Open the file"}',
    "a.jsonl": '{"text": "one"}\n{"text": "two"}\n',
    "list.json": '["one", "two"]',
    "a.txt": '{\n  "open": "Open the file"\n}\n',
    "a.yml": "# a remark\nen:\n  open: Open the file\n",
    "a.xml": '<resources>\n<string name="a">Open</string>\n</resources>',
    "a.ts": '<?xml version="1.0"?>\n<TS/>',
    "a.properties": "# a remark\nmenu.open = Open the file\nmenu.close: Close\n",
    "a.strings": '/* a remark */\n"open" = "Open the file";\n',
    "a.jsonc": "// a remark\n{open: 1}",
    "b.strings": '/* a\nlong\nremark */\n"a" = "b";',
    "a.md": "# A title\n",
    "a.csv": "id,text\n1,A dog runs.\n",
    "a.ass": "[Script Info]\nTitle: a\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", STRUCTURED)
def test_other_structured_files_are_refused_with_a_converter(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(STRUCTURED[name].replace("\n", "\r\n").encode(encoding))
    with pytest.raises(InputError, match=r"onvert it.*PO.*--plain-lines"):
        recognise(tmp_path / name)


@pytest.mark.parametrize("name", [*STRUCTURED, "a.po", "a.xlf", "a.srt", "a.vtt", "a.html", "a.docx"])
def test_plain_lines_are_that_under_any_name(tmp_path, name):
    (tmp_path / name).write_text("[1] A dog runs.\nNote: 2 < 3.\n{name} is here.\nTwo men = friends.\nOne more.\n")
    assert recognise(tmp_path / name) is InputKind.LINES


@pytest.mark.parametrize(
    ("name", "line"),
    [("a.txt", "WEBVTT is a format."), ("a.txt", "<html> is a tag."), ("a.srt", "a --> b"), ("a.ts", "<2de> Hello")],
)
def test_a_line_may_look_a_little_like_a_format(tmp_path, name, line):
    (tmp_path / name).write_text(f"{line}\nA dog runs.\n")
    assert recognise(tmp_path / name) is InputKind.LINES


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("# a remark\n#\n" + PO, InputKind.PO),
        (xliff_1("", '<?xml version="1.0"?>\n<!-- a remark -->'), InputKind.XLIFF),
        ("1\n00:00:01,000 --> 00:00:02,000\nOne\n", InputKind.SRT),
        ("WEBVTT\n", InputKind.WEBVTT),
        ("\n<!DOCTYPE html><p>One", InputKind.HTML),
    ],
)
def test_a_document_is_known_under_any_name(tmp_path, content, kind):
    (tmp_path / "a.bak.gz").write_bytes(gzip.compress(content.encode("utf-8-sig")))
    assert recognise(tmp_path / "a.bak.gz") is kind


def test_the_command_refuses_fills_or_is_forced(trained, tmp_path):
    (tmp_path / "a.docx").write_bytes(b"PK\3\4" + bytes(40))
    assert "XLIFF" in s2s("test", "--model", trained, "--input", tmp_path / "a.docx", status=2).stderr
    (path := tmp_path / "de.po.new").write_text(PO)
    assert 'msgstr "eins zwei"' in s2s("test", "--model", trained, "--input", path).stdout
    assert s2s("test", "--model", trained, "--input", path, "--plain-lines").stdout.count("\n") == PO.count("\n")
