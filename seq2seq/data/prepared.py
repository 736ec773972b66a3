"""A run's data/ folder: tokenizers and token ids, made once and reused for as long as they suit the run."""

import hashlib
import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from pydantic import BaseModel, NonNegativeInt, ValidationError

from seq2seq import files
from seq2seq.config.settings import DataSettings, TokenizerSettings
from seq2seq.data.corpus import Corpus
from seq2seq.data.store import stored_size
from seq2seq.data.tokenizers.base import StoredType
from seq2seq.data.tokenizers.pair import Side, Tokenizers
from seq2seq.errors import MalformedFileError

log = logging.getLogger(__name__)

_MANIFEST = "manifest.json"
HELD_OUT_PAIRS, HELD_OUT_TEXT = ("valid.source", "valid.target"), "valid.txt"


class _Manifest(BaseModel):
    made_from: str  # a digest of the data, and of how it was read
    trained_by: TokenizerSettings | None  # None if the tokenizers were given or chosen
    tokenizers: dict[Side, StoredType]
    corpus_sizes: list[NonNegativeInt]
    made_up: NonNegativeInt = 0  # the examples that follow those of the corpora
    checksums: dict[str, int]  # of the folder's other files, by name


class Written(NamedTuple):
    """What a preparation has put into the folder."""

    tokenizers: Tokenizers
    corpus_sizes: list[int]  # in pairs, or in tokens of monolingual text
    names: list[str]  # of the files
    made_up: int = 0


class TokenizerOrigin(NamedTuple):
    """Where the tokenizers come from. If no field is set, they are trained as `data.tokenizer` says."""

    fixed: Tokenizers | None = None  # use these, which are a checkpoint's or a parent model's
    extend: bool = False  # add the corpus's new characters to `fixed`
    operations: float | None = None  # choose their type and size, for a run of so many floating-point operations
    target_langs: tuple[str, ...] = ()  # those of the multilingual model that `fixed` comes from


class Preparation(ABC):
    """Fills the data folder in two streaming passes, unless it already holds what the run needs.

    The first pass draws the tokenizer's sample and the held-out slice, and the second writes the token ids. Neither
    depends on the run's seed, so runs that differ only in their seeds can be compared, and can form an ensemble.
    """

    digest_name: ClassVar[str]  # goes into the digest in stored manifests, so it must never change

    def __init__(self, corpora: Sequence[Corpus], settings: DataSettings) -> None:
        self._corpora, self._settings = corpora, settings
        digests = [f"{corpus.digest} synthetic" if corpus.synthetic else corpus.digest for corpus in corpora]
        digests = [
            f"{digest} {corpus.settings.source_lang} {corpus.language or corpus.settings.target_lang}"
            if where.source_lang or where.target_lang or corpus.language
            else digest
            for digest, corpus, where in zip(digests, corpora, settings.train, strict=True)
        ]
        unrelated = {"train", "valid", "tokenizer", "shuffle_block", "task_prefix"}  # The tokenizer holds the prefix.
        options = settings.model_dump(mode="json", exclude=unrelated)
        if settings.protections == "none":  # The digest is then that of a run from before this setting.
            del options["protections"]
        if settings.augment == DataSettings.model_fields["augment"].default:
            del options["augment"]
        origin = [self.digest_name, digests, options, settings.valid is None]
        self._made_from = hashlib.sha256(json.dumps(origin).encode()).hexdigest()

    def _reuse_or_make(self, folder: Path, origin: TokenizerOrigin, threads: int) -> Written:
        """Reuse the folder if it was made from this data with the tokenizers that are wanted. Otherwise make it."""
        fixed = origin.fixed
        asked = None if fixed or origin.operations else self._settings.tokenizer
        if found := self._read(folder):
            manifest, tokenizers = found
            same = fixed and not origin.extend and fixed.files() == tokenizers.files()
            if same or (asked and manifest.trained_by == asked):
                return Written(fixed or tokenizers, manifest.corpus_sizes, list(manifest.checksums), manifest.made_up)

        # The other files count only while the manifest is there, so it is removed first and written last.
        folder.mkdir(exist_ok=True)
        (folder / _MANIFEST).unlink(missing_ok=True)
        files.flush(folder)
        tokenizers, corpus_sizes, names, made_up = self._make(folder, origin, threads)
        for name, content in tokenizers.files().items():
            files.write_bytes(folder / name, content)
            names.append(name)
        manifest = _Manifest(
            made_from=self._made_from,
            trained_by=asked,
            tokenizers=tokenizers.types(),
            corpus_sizes=corpus_sizes,
            made_up=made_up,
            checksums={name: files.checksum(folder / name) for name in names},
        )
        files.write_bytes(folder / _MANIFEST, manifest.model_dump_json(indent=2).encode())
        return Written(tokenizers, corpus_sizes, names, made_up)

    def _read(self, folder: Path) -> tuple[_Manifest, Tokenizers] | None:
        """Return what the folder holds, if it was made from this data and is whole."""
        try:
            manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            manifest = None
        if manifest and manifest.made_from != self._made_from:
            return None
        if manifest and self._is_whole(folder, manifest) and (tokenizers := _load_tokenizers(folder, manifest)):
            return manifest, tokenizers
        log.warning("The token ids in %s are damaged, and are made again.", folder)
        return None

    def _is_whole(self, folder: Path, manifest: _Manifest) -> bool:
        """Tell whether the files are as they were written, and the manifest agrees with them."""
        present = {path.name for path in folder.iterdir() if path.is_file()}
        if not manifest.checksums.keys() <= present or len(manifest.corpus_sizes) != len(self._corpora):
            return False
        held_out = present & {*HELD_OUT_PAIRS, HELD_OUT_TEXT} if self._settings.valid is None else set()
        return (
            held_out <= manifest.checksums.keys()
            and sum(manifest.corpus_sizes) + manifest.made_up == stored_size(folder, manifest.checksums)
            and all(files.checksum(folder / name) == checksum for name, checksum in manifest.checksums.items())
        )

    @abstractmethod
    def _make(self, folder: Path, origin: TokenizerOrigin, threads: int) -> Written:
        """Write the token ids and the held-out slice."""


def read_manifest(folder: Path) -> bytes | None:
    """Return the content of the folder's manifest, which differs whenever its token ids do."""
    return (folder / _MANIFEST).read_bytes() if (folder / _MANIFEST).is_file() else None


def warn_of_unknown(count: int) -> None:
    if count:
        log.warning(
            "%d tokens of the training text are not in the vocabulary, and are unknown. "
            "With train.init_from, train.extend_vocabulary adds them.",
            count,
        )


def _load_tokenizers(folder: Path, manifest: _Manifest) -> Tokenizers | None:
    """Return the folder's tokenizers, or None if they are not of the types that the manifest names."""
    try:
        return Tokenizers.load(manifest.tokenizers, lambda name: (folder / name).read_bytes())
    except (FileNotFoundError, MalformedFileError):
        return None
