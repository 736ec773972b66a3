"""What a wheel's build and its test step rely on. scripts/check_install.py carries both out."""

import os
import shlex
import subprocess
import sys
import tomllib

from helpers import ROOT


def test_without_the_kernels_the_warning_names_the_compilers_needed():
    code = (
        "import sys; sys.modules['seq2seq.kernels._native'] = None; from seq2seq import kernels; "
        "print(*kernels.available())"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout == "reference\n"
    assert "GCC 8 or Clang 10" in result.stderr


def test_the_wheels_test_step_passes_in_ci_without_pytorch():
    step = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["cibuildwheel"]["test-command"]
    arguments = [word.replace("{project}", str(ROOT)) for word in shlex.split(step.rpartition("&& pytest ")[2])]
    # Setting each test up is enough, since that is where a device asks for PyTorch.
    code = "import sys, pytest; sys.modules['torch'] = None; sys.exit(pytest.main())"
    command = [sys.executable, "-c", code, *arguments, "--setup-only", "-qq", "--tb=line", "-p", "no:cacheprovider"]
    result = subprocess.run(command, env=os.environ | {"CI": "true"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:]
