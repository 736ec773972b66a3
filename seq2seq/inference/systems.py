"""The systems that `s2s compare` is given: models, which translate the test set, and files of finished output."""

import itertools
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from seq2seq.config import sizing
from seq2seq.config.loading import Tree, check, flatten, read_config
from seq2seq.config.settings import OF_EACH_CORPUS, Settings
from seq2seq.data.lines import read_lines
from seq2seq.errors import InputError
from seq2seq.evaluation.comparison import Recipe, System, compare
from seq2seq.evaluation.metrics import References
from seq2seq.evaluation.output_checks import oddities
from seq2seq.inference.corpus_translation import translate_corpus
from seq2seq.inference.evaluation_files import EvaluationFiles
from seq2seq.inference.keywords import Columns, Keywords
from seq2seq.inference.model import Model, translator_of
from seq2seq.storage.loaded_model import TextProfile
from seq2seq.storage.model_folder import find_model
from seq2seq.storage.run_record import RunRecord, read_run_record
from seq2seq.text.normalization import normalize

log = logging.getLogger(__name__)

# Runs of one recipe may differ in these settings. Their data is compared by its content, and not by its path.
_NOT_IN_RECIPE = ("seed", "output", "threads", "device", "data.train", "data.valid", "train.speed")
_MODEL_SUFFIXES = (".model", ".safetensors")  # a user who names such a file means a model


def compare_systems(
    names: Sequence[str],
    test_paths: Sequence[str],
    load: Callable[[Path], Model],
    decoding: Keywords,
    columns: Columns | None = None,
    bleu_tokenizer: str | None = None,
) -> dict[str, Any]:
    """Score the systems of these names on one test set, and test each against the first.

    The test set is read once, with the case, languages and columns of the first model, if there is one. Every name and
    output file is checked before anything is translated.
    """
    folders = {name: find_model(name) for name in names if not _is_output_file(name)}
    first = next(iter(folders), None)
    translator = None if first is None else translator_of(load(folders[first]), decoding)
    profile = translator.loaded.text if translator else TextProfile()
    test_files = EvaluationFiles(test_paths, {**decoding, "columns": columns}, profile)
    pairs, versions = test_files.read_pairs()
    references = References(versions, bleu_tokenizer)
    if not references.suit_bleu():
        log.warning("Most references have fewer than four words, so BLEU is noise here. Go by chrF or exact matches.")

    output_files = [name for name in dict.fromkeys(names) if name not in folders]
    systems = {name: System(name, _read_outputs(name, test_files, versions[0])) for name in output_files}
    runs = {name: found for name in folders if (found := _read_settings(Path(name).expanduser()))}
    for name, folder in folders.items():
        translator = translator or translator_of(load(folder), decoding)
        if translator.loaded.text.lowercase != test_files.lowercase:
            raise InputError(f"Only one of {first} and {name} has data.lowercase, so their scores cannot be compared.")
        outputs = translate_corpus(translator, test_files.corpora, pairs, decoding)
        systems[name] = System(name, outputs, _recipe(*runs[name]) if name in runs else None)
        translator = None  # so that only one model is in memory at a time
    _warn_of_other_speeds({name: settings for name, (settings, _) in runs.items()})
    return compare([systems[name] for name in names], references)


def _is_output_file(name: str) -> bool:
    """Tell a text file, or a pipe, from a model's folder."""
    path = Path(name).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a run folder, a model folder, or a text file of translations.")
    return not path.is_dir() and path.suffix.lower() not in _MODEL_SUFFIXES


def _read_outputs(name: str, test_files: EvaluationFiles, references: Sequence[str]) -> list[str]:
    """Return an output file's line for each reference, normalised as the references are."""
    path, count = Path(name).expanduser(), len(references)
    lines = list(read_lines(path, test_files.reading.encoding_of(path)))
    while len(lines) > count and not normalize(lines[-1], False):  # Editors leave blank lines at the end.
        lines.pop()
    if len(lines) != count:
        raise InputError(
            f"{path} has {len(lines):,} lines, but the test set has {count:,} sentences. An output file needs one "
            "translation on each line, in the order of the test set, and no header."
        )
    for problem in oddities(lines, references):
        log.warning("%s may get a wrong score, since %s.", path, problem)
    return [normalize(line, test_files.lowercase) for line in lines]


def _warn_of_other_speeds(runs: Mapping[str, Tree]) -> None:
    """Warn of runs that may be meant as seeds of one recipe, but were sized for other measured speeds."""
    for (name, first), (other_name, second) in itertools.combinations(runs.items(), 2):
        differing = {key for key in first if first[key] != second.get(key)}
        chosen = differing.difference(_NOT_IN_RECIPE)
        if {"seed", "train.speed"} <= differing and chosen and chosen <= sizing.BY_SPEED:
            log.warning(
                "%s and %s do not count as seeds of one recipe: they differ in %s, perhaps since they measured other "
                "speeds. To repeat a run with another seed, start from its config.yaml.",
                *(name, other_name, ", ".join(sorted(chosen))),
            )


def _read_settings(path: Path) -> tuple[Tree, RunRecord] | None:
    """Return what is known of the run at `path`, or None for a model that is not a run's best, such as a checkpoint."""
    folder = path.parent if path.name == "model" else path
    record = read_run_record(folder)
    if record is None or not record.data.train:
        return None
    try:
        return flatten(check(Settings, read_config(folder / "config.yaml"))), record
    except InputError:
        return None


def _recipe(settings: Tree, record: RunRecord) -> Recipe:
    hashes = [[file.sha256 for file in files] for files in (record.data.train, record.data.valid)]
    corpora = [[corpus[key] for key in OF_EACH_CORPUS] for corpus in settings["data.train"]]
    others = {key: value for key, value in settings.items() if key not in _NOT_IN_RECIPE}
    return Recipe(json.dumps([others, corpora, hashes, record.parent]), settings["seed"])
