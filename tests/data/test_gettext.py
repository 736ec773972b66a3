"""Reading PO and MO files."""

import pytest

from catalogues import RUSSIAN, header, msgfmt
from helpers import read_pairs, s2s
from seq2seq import InputError


def written(folder, content, name="de.po"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    ("charset", "escaped", "text"),
    [
        ("UTF-8", r"Gr\303\274n", "Grün"),
        ("UTF-8", r'Gr\xc3" "\xBCn\41\\101', r"Grün!\101"),
        ("ISO-8859-1", r"Gr\374n", "Grün"),
        ("KOI8-R", r"\304\301", "да"),
    ],
)
def test_numeric_escapes_are_bytes_in_the_files_charset(tmp_path, untrained, charset, escaped, text):
    path = written(tmp_path, header(charset) + f'msgid "a"\nmsgstr "{escaped}"\n')
    assert read_pairs(path) == [("a", text)]
    new = written(tmp_path, header() + 'msgid "a"\nmsgstr ""\n', "new.po")
    filled = s2s("test", "--model", untrained, "--input", new, "--memory", path).stdout
    assert filled.endswith('msgstr "{}"\n'.format(text.replace("\\", r"\\")))


def test_a_declared_encoding_wins(tmp_path):
    path = written(tmp_path, header() + 'msgid "a"\nmsgstr "Grün"\n')
    assert read_pairs(path, encoding="windows-1252") == [("a", "Grün")]
    units = '<tu><tuv xml:lang="en"><seg>a</seg></tuv><tuv xml:lang="de"><seg>Grün</seg></tuv></tu>'
    memory = f'<tmx><header srclang="en"/><body>{units}</body></tmx>'
    path = written(tmp_path, '<?xml version="1.0" encoding="UTF-8"?>' + memory, "a.tmx")
    assert read_pairs(path, encoding="windows-1252") == [("a", "Grün")]
    assert read_pairs(written(tmp_path, memory.encode("cp1252"), "a.tmx"), encoding="windows-1252") == [("a", "Grün")]


def test_ascii_is_no_choice_of_an_encoding(tmp_path):
    content = header("ASCII") + 'msgid "a"\nmsgstr "Grün"\n'
    assert read_pairs(written(tmp_path, content)) == [("a", "Grün")]
    assert read_pairs(written(tmp_path, content.encode("cp1252")), encoding="windows-1252") == [("a", "Grün")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((header() + 'msgid "a"\nmsgstr "ü"').encode("cp1252"), "line 7: .* not valid UTF-8, which .* declares"),
        (header() + 'msgid "a"\nmsgstr "\\374"', "line 7: the bytes that its escapes stand for are not valid utf-8"),
        (header("hex") + 'msgid "a"\nmsgstr "b"', "the encoding hex, which is not known"),
        (header() + 'msgid "a"\nmsgid "b"\nmsgstr ""', "line 7: .* msgid is out of place"),
        (header() + 'msgid "a"\nmsgstr "b"\nmsgstr "c"', "line 8: .* one msgstr too many"),
        (header() + 'msgid "a"\n', "line 6: .* no msgstr"),
        ('# a comment\rmsgid "a"\rmsgstr "b"\r', "CR alone"),
    ],
)
def test_a_broken_file_is_refused_by_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_pairs(written(tmp_path, content))


def test_flags_after_an_equals_sign_count(tmp_path):
    content = header() + '#= c-format\nmsgid "a"\nmsgstr "b"\n\n#, c-format\n#= fuzzy\nmsgid "c"\nmsgstr "d"\n'
    assert read_pairs(written(tmp_path, content)) == [("a", "b")]


@pytest.mark.parametrize(
    ("comment", "msgid", "source"),
    [
        ('#. Default: "Open the \\"file\\""', "label_open", 'Open the "file"'),
        ('#. Default: "Open the\n#. file"\n#: a.pt:1', "menu.open", "Open the file"),
        ('# Default: ""\n# "Open the "\n# "file"', "openFile", "Open the file"),
        ("#. Default: Open the file", "open_file", "Open the file"),
        ("#. Default: on", "auto-save", "auto-save"),
        ('#. Default: "Open the file"', "open", "Open the file"),
        ('#. Default: "on"', "Use the cache", "Use the cache"),
        ("#. Default: 10", "Timeout", "Timeout"),
    ],
)
def test_the_default_of_a_key_is_the_source(tmp_path, comment, msgid, source):
    assert read_pairs(written(tmp_path, header() + f'{comment}\nmsgid "{msgid}"\nmsgstr "b"\n')) == [(source, "b")]


@pytest.mark.parametrize(("msgids", "warned"), [(["menu.open", "BUTTON_OK"], True), (["Open", "e.g.", "Close"], False)])
def test_keys_with_no_default_get_a_warning(tmp_path, msgids, warned):
    path = written(tmp_path, header() + "".join(f'msgid "{msgid}"\nmsgstr "b"\n\n' for msgid in msgids))
    warnings = [line for line in s2s("check", "--data", path).stderr.splitlines() if line.startswith("Warning")]
    assert ["look like keys" in line for line in warnings] == [True] * warned


@pytest.fixture
def compiled(tmp_path):
    plural = 'msgid "file"\nmsgid_plural "files"\nmsgstr[0] "файл"\nmsgstr[1] "файла"\nmsgstr[2] "файлов"\n\n'
    content = header("KOI8-R", RUSSIAN) + plural + 'msgctxt "c"\nmsgid "yes"\nmsgstr "да"\n'
    assert msgfmt(written(tmp_path, content.encode("koi8-r"), "ru.po")).returncode == 0
    return tmp_path / "ru.mo"


def test_a_compiled_catalogue_gives_the_pairs_of_its_source(compiled):
    expected = [("file", "файл"), ("files", "файла"), ("files", "файлов"), ("yes", "да")]
    assert sorted(read_pairs(compiled)) == expected
    assert sorted(read_pairs(compiled.parent)) == expected  # once, though the .po file is beside it
    compiled.with_suffix(".po").unlink()
    assert sorted(read_pairs(compiled.parent, target_lang="ru")) == expected


def test_a_compiled_catalogue_that_is_cut_short_is_refused(compiled):
    content = compiled.read_bytes()
    for length in range(0, len(content) - 1, 7):
        compiled.write_bytes(content[:length])
        with pytest.raises(InputError, match="not a whole compiled"):
            read_pairs(compiled)
