import subprocess
import sys
from pathlib import Path

import small_models
from examples import follow
from helpers import needs, write_lines


def test_the_page_on_exchanging_models(trained, tmp_path, monkeypatch):
    needs("ctranslate2")
    monkeypatch.chdir(tmp_path)
    small_models.write_marian(Path("Helsinki-NLP/opus-mt-en-de"))  # a folder of that name stands in for the hub
    write_lines(Path("test.en"), ["one two"])
    Path("run").symlink_to(trained)

    _, translated, exported = follow("docs/exchanging.md", skip=("pip ", "echo "))
    assert translated.stdout.count("\n") == 1
    assert "agree within" in exported.stderr

    # The page's last line. PyTorch is hidden, since CTranslate2 would take seconds to import it for its converters.
    code = "import runpy, sys; sys.modules.update(torch=None, transformers=None); runpy.run_path('run-ct2/example.py')"
    assert subprocess.check_output([sys.executable, "-c", code], input=b"A dog runs.\n").count(b"\n") == 1
