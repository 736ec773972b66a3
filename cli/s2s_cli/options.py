"""Options that several subcommands share, and what they stand for in the library."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq.config.settings import ReadingSettings
    from seq2seq.inference.guided import GuidedTranslator
    from seq2seq.inference.translator import SearchOptions, Translator
    from seq2seq.kernels import Workers
    from seq2seq.storage.loaded_model import LoadedModel

Command = TypeVar("Command", bound=Callable[..., Any])
Options = Mapping[str, Any]

READING = ("source_lang", "target_lang", "encoding", "columns")
_DEFAULT = click.core.ParameterSource.DEFAULT


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def corpus(several_targets: bool = False) -> Callable[[Command], Command]:
    references = " Give it again for more references." if several_targets else ""
    return _together(
        click.option("--source", metavar="FILE", help="Source text, one sentence on each line."),
        click.option("--target", metavar="FILE", multiple=True, help=f"Its translation, line by line.{references}"),
        click.option(
            "--data", metavar="PATH", help="A file or folder that holds both sides, in place of --source and --target."
        ),
        click.option(
            "--columns",
            metavar="A,B",
            help="Source and target column of a table: numbers or header names. A may be lemma+features.",
        ),
        languages,
        encoding,
    )


encoding = click.option(
    "--encoding",
    metavar="[FILE=]NAME",
    multiple=True,
    help="Of the files read that declare none. Give it again for a file with another.  [default: utf-8]",
)

languages = _together(
    click.option("--source-lang", metavar="TAG", help="Source language, where a file has several."),
    click.option("--target-lang", metavar="TAG", help="Target language."),
)

training_data = _together(
    click.option("--config", metavar="FILE", help="Settings, as YAML or JSON. The other options override it."),
    corpus(),
    click.option("--valid-source", metavar="FILE", help="Validation text.  [default: a slice of the training data]"),
    click.option("--valid-target", metavar="FILE", multiple=True, help="Its translation."),
    click.option("--valid-data", metavar="PATH", help="Both sides of the validation text in one file."),
    click.option(
        "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Any setting, such as model.dim=256."
    ),
)

model = _together(
    click.option(
        "--model",
        metavar="DIR",
        multiple=True,
        help="A run folder, its model folder, or a checkpoint. To translate, several are an ensemble.",
    ),
    click.option("--config", metavar="FILE", help="In place of --model: the config that it was trained by."),
)

compute = _together(
    click.option("--threads", metavar="N", type=click.IntRange(1, 1024), help="[default: all usable cores]"),
    click.option("--device", metavar="NAME", help="cpu, cuda, or several GPUs as in cuda:0,1.  [default: cpu]"),
)

precision = click.option(
    "--precision", type=click.Choice(["float32", "int8"]), default="float32", help="int8 is faster, and nearly as good."
)

search = _together(
    click.option("--beam", metavar="N", default=5, show_default=True, help="Hypotheses kept; 1 is greedy search."),
    click.option(
        "--length-penalty",
        metavar="X",
        default=1.0,
        show_default=True,
        help="A hypothesis scores logprob / length ** X, so a higher X favours longer ones.",
    ),
    click.option("--max-length", metavar="N", type=int, help="Most tokens in an output.  [default: by its source]"),
    click.option("--batch-tokens", metavar="N", type=int, help="Source tokens that a thread searches at once."),
    click.option("--no-repeat-ngram", metavar="N", type=int, help="No run of N tokens may come twice in an output."),
    click.option("--split-sentences", is_flag=True, help="Translate each sentence of a line by itself."),
    precision,
    click.option(
        "--placeholders/--no-placeholders",
        default=None,
        help="Keep %s, {name}, tags and their like exactly.  [default: only in a catalogue]",
    ),
    click.option("--protect", metavar="REGEX", multiple=True, help="Keep what it matches too. Implies --placeholders."),
    click.option("--glossary", metavar="FILE", help="Terms, each with the translation that has to appear."),
    click.option("--memory", metavar="PATH", help="Your own translations. An exact match wins over the model."),
    click.option("--glossary-columns", metavar="A,B", help="Those of the terms and their translations, in a table."),
    click.option("--memory-columns", metavar="A,B", help="Likewise, for the memory."),
)

bleu_tokenizer = click.option(
    "--bleu-tokenizer",
    type=click.Choice(["13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab"]),
    help="How sacreBLEU finds words.  [default: by the script of the references]",
)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def corpus_paths(
    source: str | None, targets: tuple[str, ...], data: str | None, flag: str = "--"
) -> list[dict[str, str]]:
    """As a config would name them: one corpus for each target, or none if no flag was given."""
    if data is not None and source is None and not targets:
        return [{"path": data}]
    if data is None and (source is None) == (not targets):
        return [{"source": str(source), "target": target} for target in targets]
    raise InputError(f"Give either {flag}source with {flag}target, or {flag}data.")


def one(corpora: list[Any], flag: str) -> Any:
    if len(corpora) > 1:
        raise InputError(f"Give {flag} once here.")
    return corpora[0] if corpora else None


def training_config(options: Options, flags: Options) -> dict[str, Any]:
    """The config file, then the `training_data` options and these flags by dotted key, then --set."""
    from seq2seq.config.loading import assign, override

    corpora = corpus_paths(options["source"], options["target"], options["data"])
    valid = corpus_paths(options["valid_source"], options["valid_target"], options["valid_data"], "--valid-")
    data = {"train": one(corpora, "--target"), "valid": one(valid, "--valid-target")} | {
        key: options[key] for key in READING if options[key] != ()
    }
    config = read_settings(options)
    for key, value in {**{f"data.{key}": value for key, value in data.items()}, **flags}.items():
        if value is not None:
            assign(config, key, value)
    for assignment in options["assignments"]:
        override(config, assignment)
    return config


def with_languages(options: Options, direction: tuple[str | None, str | None]) -> Options:
    """Fill in the languages that the input names, so that the glossary and the memory are read in its direction."""
    keys = "source_lang", "target_lang"
    return {**options, **{key: options[key] or tag for key, tag in zip(keys, direction, strict=True)}}


def files_read(options: Options) -> list[str | None]:
    """Return what the shared options name for reading, and the config's corpora. The model is safe in any case."""

    def names(value: object) -> list[str]:
        if isinstance(value, dict | list):
            return [name for one in (value.values() if isinstance(value, dict) else value) for name in names(one)]
        return [value] if isinstance(value, str) and Path(value).expanduser().is_file() else []

    return [
        *(options.get(name) for name in ("config", "glossary", "memory")),
        *names(read_settings(options).get("data")),
    ]


def read_settings(options: Options) -> dict[str, Any]:
    """Those of --config, read once in a command, so that a warning about them comes once."""
    from seq2seq.config.loading import read_config

    kept = click.get_current_context().meta
    if "settings" not in kept:
        kept["settings"] = {} if options.get("config") is None else read_config(options["config"])
    return dict(kept["settings"])


def read_models(options: Options) -> LoadedModel:
    from seq2seq.inference.loading import read_ensemble

    paths = list(options["model"])
    if not paths and options["config"] is not None:
        paths = [read_settings(options).get("output")]
        if not isinstance(paths[0], str):
            raise InputError(f"{options['config']} names no run folder in `output`.")
    if not paths:
        raise InputError("Give --model with a run folder, or --config with the config that trained it.")
    return read_ensemble(paths, options.get("precision") or "float32", options.get("device") or "cpu")


def open_model(options: Options) -> tuple[LoadedModel, Workers]:
    from seq2seq.kernels import workers_for

    return read_models(options), workers_for(options["device"] or "cpu", options["threads"])


def reading_for(options: Options, loaded: LoadedModel, columns: list[str] | str | None = None) -> ReadingSettings:
    """For the files that a model is to translate, or to go by."""
    from seq2seq.config.settings import ReadingSettings

    tags = {key: options[key] or getattr(loaded.text, key) for key in ("source_lang", "target_lang")}
    if not (options["encoding"] or columns):  # with nothing to check, a single line is translated that much sooner
        return ReadingSettings.model_construct(None, **tags)
    from seq2seq.config.loading import check

    return check(ReadingSettings, {"encoding": options["encoding"] or "utf-8", "columns": columns, **tags}, "--")


def open_translator(options: Options, loaded: LoadedModel, workers: Workers) -> Translator:
    """It imports no more than these options need, so that a single line is translated soon."""
    if not any(options[name] for name in ("placeholders", "protect", "glossary", "memory")):
        from seq2seq.inference.translator import Translator

        return Translator(loaded, workers)
    return open_guided_translator(options, loaded, workers, for_catalogue=False)


def open_guided_translator(
    options: Options, loaded: LoadedModel, workers: Workers, for_catalogue: bool
) -> GuidedTranslator:
    from seq2seq.config.settings import CorpusSettings
    from seq2seq.data.corpus import Corpus
    from seq2seq.documents.formats import read_entries
    from seq2seq.inference import guided
    from seq2seq.text.placeholders import Placeholders

    if options["protect"] and options["placeholders"] is False:
        raise InputError("--protect cannot go with --no-placeholders. Give one of them.")
    glossary, memory = (
        options[name]
        and Corpus(CorpusSettings(path=options[name]), reading_for(options, loaded, options[f"{name}_columns"]))
        for name in ("glossary", "memory")
    )
    keep = options["protect"] or (for_catalogue if options["placeholders"] is None else options["placeholders"])
    guidance = guided.Guidance(
        Placeholders(options["protect"], usual=bool(keep)) if keep or for_catalogue else None,
        guided.read_glossary(glossary, loaded.text.lowercase) if glossary else None,
        guided.read_memory(memory) if memory else {},
        read_entries(memory) if memory and for_catalogue else {},
        guided.read_layouts(memory) if memory and for_catalogue else {},
    )
    return guided.GuidedTranslator(loaded, workers, guidance)


def with_config_defaults(options: Options, *names: str) -> Options:
    """A Seq2SeqSharp config has values for these options, which hold where the command line gives none."""
    if options["config"] is None:
        return options
    from seq2seq.config.loading import command_defaults

    source = click.get_current_context().get_parameter_source
    defaults = command_defaults(options["config"]).items()
    return {**options, **{name: value for name, value in defaults if name in names and source(name) is _DEFAULT}}


def search_options(options: Options) -> SearchOptions:
    from seq2seq.inference.translator import SearchOptions

    names = (field.name for field in dataclasses.fields(SearchOptions))
    return SearchOptions(**{name: options[name] for name in names if options.get(name) is not None})
