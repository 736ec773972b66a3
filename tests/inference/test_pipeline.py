"""Every caller goes through the one pipeline, which does each piece of work once."""

import subprocess
import sys

import pytest

import seq2seq
from catalogues import header
from helpers import s2s, write_tsv
from seq2seq.data.readers import po_parser
from seq2seq.inference import alignment
from seq2seq.inference.glossary import Glossary
from seq2seq.inference.memory import Memory
from seq2seq.inference.model import loaded_of
from seq2seq.inference.translator import Translator
from seq2seq.inference.warning_codes import DESCRIPTIONS, WarningCode
from seq2seq.text.placeholders import Placeholders, Scan

LINES = ["one two %s", "{a} three two four", "five two"]
GUIDES = {"glossary": {"two": "zwo"}, "memory": {"six": "sechs"}}


@pytest.fixture
def spy(monkeypatch):
    """Return a function that records the arguments of each call to a function or method."""

    def spy(owner, name):
        calls, real = [], getattr(owner, name)

        def recorded(*arguments, **keywords):
            calls.append(arguments)
            return real(*arguments, **keywords)

        monkeypatch.setattr(owner, name, recorded)
        return calls

    return spy


def write_po(path, entries):
    path.write_text(header() + "".join(f'msgid "{source}"\nmsgstr "{target}"\n\n' for source, target in entries))
    return path


@pytest.mark.parametrize("split_sentences", [False, True])
@pytest.mark.parametrize("as_catalogue", [False, True])
def test_each_line_is_masked_looked_up_and_tokenised_once(taught, tmp_path, spy, as_catalogue, split_sentences):
    model = seq2seq.load(taught)
    scanned, masked = spy(Placeholders, "scan"), spy(Scan, "mask")
    recalled, searched = spy(Memory, "_match"), spy(Glossary, "terms_in")
    encoded = spy(type(loaded_of(model).tokenizers.source), "encode")
    options = {**GUIDES, "split_sentences": split_sentences}
    if as_catalogue:
        output = model.translate_document(write_po(tmp_path / "new.po", [(line, "") for line in LINES]), **options)
        assert output.content.count(b"zwo") >= len(LINES)
    else:
        assert all("zwo" in text for text in model.translate(LINES, placeholders=True, **options))

    assert [text for _, text in scanned if text in LINES] == LINES  # The translations are scanned too, to check them.
    assert [scan.text for scan, *_ in masked] == LINES
    assert [line.source for _, line in recalled] == LINES
    # At the end, a reversed copy of the glossary is tried, to see if the user's file is the wrong way round.
    assert sum(glossary is searched[0][0] for glossary, _ in searched) == len(LINES)
    assert sum("two" in text for _, texts, *_ in encoded for text in texts) == len(LINES)


def test_the_sentences_of_all_lines_are_tokenised_together(untrained, spy):
    model = seq2seq.load(untrained)
    encoded = spy(type(loaded_of(model).tokenizers.source), "encode")
    model.translate(["one! two!", "", "three? four"], split_sentences=True, raw=True)
    assert [texts for _, texts, *_ in encoded] == [["one!", "two!", "three?", "four"]]


def test_no_attention_is_computed_for_a_copied_line(untrained, spy):
    attended = spy(alignment, "_token_attention")
    seq2seq.load(untrained).search(["%s: {a}", "one two"], alignment=True, placeholders=True)
    assert [len(pairs) for _, _, pairs in attended] == [1]


def test_a_po_memory_is_parsed_once(untrained, tmp_path, spy):
    memory, new = write_po(tmp_path / "old.po", [("one", "1")]), write_po(tmp_path / "new.po", [("one", "")])
    parsed = spy(po_parser, "parse")
    assert b'msgstr "1"' in seq2seq.load(untrained).translate_document(new, memory=memory).content
    assert [document.path for (document,) in parsed] == [new, memory]


def test_every_caller_uses_the_same_pipeline(untrained, tmp_path, spy):
    runs, model = spy(Translator, "run"), seq2seq.load(untrained)
    model.translate(["python"])
    model.evaluate(["evaluate"], ["a"])
    s2s("test", "--model", untrained, input="pipe\n")
    s2s("test", "--model", untrained, "--input", write_po(tmp_path / "new.po", [("catalogue", "")]))
    s2s("valid", "--model", untrained, "--data", write_tsv(tmp_path / "test.tsv", [("valid", "a")]))
    sources = [line.source for _, lines, _ in runs for line in lines]
    assert sources == ["python", "evaluate", "pipe", "catalogue", "valid"]


def test_a_plain_line_does_not_wait_for_the_code_of_other_options(untrained):
    program = "import sys, seq2seq; seq2seq.load(sys.argv[1]).search(['one']); print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", program, untrained], text=True).split())
    assert "seq2seq.inference.translator" in imported
    assert not imported & {"seq2seq.text.placeholders", "seq2seq.documents", "seq2seq.data.corpus", "sacrebleu"}


def test_the_command_on_a_plain_file_does_not_wait_for_readers_or_configs(untrained, tmp_path):
    (tmp_path / "lines.txt").write_text("one\n")
    command = ["-X", "importtime", "-m", "s2s_cli", "test", "--model", untrained, "--input", tmp_path / "lines.txt"]
    log = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True).stderr
    imported = set(log.split())
    assert "seq2seq.inference.translator" in imported
    assert not imported & {"seq2seq.documents.formats", "seq2seq.data.corpus", "lxml", "yaml", "sacrebleu"}


def test_every_warning_has_a_description():
    assert set(DESCRIPTIONS) == set(WarningCode)


def test_an_entry_that_the_file_cannot_hold_is_named_in_the_log(untrained, tmp_path):
    path = write_po(tmp_path / "new.po", [("one", "")])
    path.write_text(path.read_text().replace("UTF-8", "ISO-8859-1"))
    result = s2s(
        "test", "--model", untrained, "--input", path, "--glossary", write_tsv(tmp_path / "g", [("one", "猫")])
    )
    assert "1 of 1 entries stay untranslated, since the file's encoding or markup cannot hold" in result.stderr
    assert result.stdout_bytes == path.read_bytes()
