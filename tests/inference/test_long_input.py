"""Inputs that would take hours if the work grew with the square of their length. The time limits only end a hang."""

import os
import subprocess
import sys
import unicodedata

import pytest

from catalogues import header, xliff_1
from helpers import COMMAND, linux_only
from seq2seq.text.normalization import normalize


def run(*arguments, **options):
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=60, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


@pytest.mark.parametrize("suffix", [".po", ".xlf"])
def test_an_entry_with_very_much_space_is_filled(untrained, tmp_path, suffix):
    sources = ["one" + "\n" * 100_000 + "two", "one" + " " * 500_000 + "two", "%s\n" * 30_000]
    if suffix == ".po":
        content = header() + "".join('msgid "{}"\nmsgstr ""\n\n'.format(one.replace("\n", r"\n")) for one in sources)
    else:
        content = xliff_1("".join(f'<trans-unit id="1"><source>{one}</source></trans-unit>' for one in sources))
    (path := tmp_path / f"new{suffix}").write_text(content)
    filled = run("test", "--model", untrained, "--input", path)
    assert filled.count("fuzzy" if suffix == ".po" else "needs-review") == 3


def test_a_very_long_run_of_digits_or_accents_is_kept(untrained):
    runs = ["%" + "0" * 500_000, "\u0301" * 500_000, "\u0301\u0316" * 250_000]
    lines = run("test", "--model", untrained, "--placeholders", input="\n".join(f"x{one}." for one in runs).encode())
    assert [one in line for one, line in zip(runs, lines.splitlines(), strict=True)] == [True] * 3


def test_long_runs_of_accents_are_composed_as_short_ones_are():
    text = ("a" + "\u0301\u0316\u0f73\u0344!\u0327" * 20 + " ") * 10 + "e\u0301"
    assert normalize(text) == unicodedata.normalize("NFC", text)


PATTERNS = r"""
import re
from seq2seq.text.format_strings import DIRECTIVES
from seq2seq.text.placeholder_patterns import CHOICE, USUAL

units = [*"0 a(<{'~%$&@", "%(", "%<", "%'", "%|", "{a", "{:", "{%", "{ ", "<%", "<a ", "$(", "${", "~'", "~/", "&a."]
for pattern in {USUAL.pattern, CHOICE.pattern, *DIRECTIVES.values()}:
    starts = [start for start in ("%", "{", "~", "<a") if start[0] in pattern]
    for unit in units:
        # A quadratic search would need over a billion steps for each of these.
        re.sub(pattern, "", "\n".join(start + unit * 50_000 for start in starts))
"""


def test_no_pattern_for_placeholders_is_quadratic():
    subprocess.run([sys.executable, "-c", PATTERNS], check=True, timeout=120)


@linux_only
def test_a_small_catalogue_needs_little_address_space(untrained, tmp_path):
    import resource

    (path := tmp_path / "new.po").write_text(header() + 'msgid "one"\nmsgstr ""\n')
    limit = 450 * 2**20
    filled = run(
        *("test", "--model", untrained, "--input", path, "--threads=2"),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "2"},  # it takes address space for each core
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)),
    )
    assert "#, fuzzy" in filled
