import shutil

import pytest

from compatibility.interface import SAMPLES


@pytest.fixture
def _among_samples(tmp_path, monkeypatch):
    """Work in a copy of the corpora and runs that release 0.1.0 saved."""
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))
