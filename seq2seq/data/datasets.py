"""The list of public corpora that `s2s fetch` can download. The list itself is in datasets.toml."""

import difflib
import functools
import tomllib
from pathlib import Path

from pydantic import BaseModel

from seq2seq.errors import InputError

HOME = Path("corpora")  # a corpus is fetched to a folder of its name in here


class PublicCorpus(BaseModel):
    about: str
    credit: str
    licence: str
    folder: str = ""  # the path of its files on the server
    gzipped: bool = False
    archives: dict[str, list[str]] = {}  # the files that come in each .tar.gz, and not by themselves
    files: dict[str, tuple[int, str]] = {}  # size and SHA-256, by name


@functools.cache
def corpora() -> dict[str, PublicCorpus]:
    listing = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {name: PublicCorpus(**fields) for name, fields in listing.items()}


def find(name: str) -> PublicCorpus:
    if name not in corpora():
        guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, corpora(), 1))
        raise InputError(f"There is no corpus '{name}'.{guess} `s2s fetch` lists them.")
    return corpora()[name]


def hint(missing: Path) -> str | None:
    """Return a sentence with the command that fetches this missing file or folder, if it is of a public corpus."""
    folder = missing if missing.name in corpora() else missing.parent
    if folder.name not in corpora():
        return None
    is_fetched = folder.exists() and any(folder.iterdir())
    if is_fetched and missing.name not in corpora()[folder.name].files:
        return None
    output = "" if folder == HOME / folder.name else f" --output {folder}"
    return f"`s2s fetch {folder.name}{output}` brings it."
