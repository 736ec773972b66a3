"""Options that several subcommands share, and what they stand for in the library."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq import Model
    from seq2seq.storage.loaded_model import LoadedModel

Command = TypeVar("Command", bound=Callable[..., Any])
Options = Mapping[str, Any]

READING = ("source_lang", "target_lang", "encoding", "columns")
_DEFAULT = click.core.ParameterSource.DEFAULT


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that adds all these options, in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def one_file(flag: str, help: str, metavar: str = "FILE", default: str | None = None) -> Callable[[Command], Command]:
    """Return an option for a file to read. If it is repeated, the last value holds, with a warning."""

    def last(context: click.Context, option: click.Parameter, paths: tuple[str, ...]) -> str | None:
        if len(set(paths)) > 1:
            click.echo(f"Warning: {flag} takes one path, so only the last is read: {paths[-1]}", err=True)
        return paths[-1] if paths else default

    return click.option(flag, metavar=metavar, multiple=True, callback=last, help=help)


def corpus(several_targets: bool = False) -> Callable[[Command], Command]:
    references = " Give it again for more references." if several_targets else ""
    return _together(
        one_file("--source", "Source text, one sentence on each line."),
        click.option("--target", metavar="FILE", multiple=True, help=f"Its translation, line by line.{references}"),
        one_file("--data", "A file or folder that holds both sides, in place of --source and --target.", "PATH"),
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
    click.option("--target-lang", metavar="TAG", help="Target language, where a file or the model has several."),
)

training_data = _together(
    one_file("--config", "Settings, as YAML or JSON. The other options override it."),
    corpus(),
    one_file("--valid-source", "Validation text.  [default: a slice of the training data]"),
    click.option("--valid-target", metavar="FILE", multiple=True, help="Its translation."),
    one_file("--valid-data", "Both sides of the validation text in one file.", "PATH"),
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
    one_file("--config", "In place of --model: the config that it was trained by."),
)

compute = _together(
    click.option("--threads", metavar="N", type=click.IntRange(1, 1024), help="[default: all usable cores]"),
    click.option("--device", metavar="NAME", help="cpu, cuda, or several GPUs as in cuda:0,1.  [default: cpu]"),
)

precision = click.option(
    "--precision", type=click.Choice(["float32", "int8"]), default="float32", help="int8 is faster, and nearly as good."
)

search = _together(
    click.option("--beam", metavar="N", type=int, help="Hypotheses kept; 1 is greedy search.  [default: 5]"),
    click.option(
        "--length-penalty",
        metavar="X",
        type=float,
        help="A hypothesis scores logprob / length ** X, so a higher X favours longer ones.  [default: the model's]",
    ),
    click.option("--max-length", metavar="N", type=int, help="Most tokens in an output.  [default: by its source]"),
    click.option("--batch-tokens", metavar="N", type=int, help="Source tokens that a thread searches at once."),
    click.option(
        "--no-repeat-ngram",
        metavar="N",
        type=int,
        help="No run of N tokens may come twice in an output; 0 allows all.  [default: the model's]",
    ),
    click.option(
        "--min-length-ratio",
        metavar="X",
        type=float,
        help="An output has at least X tokens for each token of its source.  [default: the model's]",
    ),
    click.option("--split-sentences", is_flag=True, help="Translate each sentence of a line by itself."),
    precision,
    click.option("--raw", is_flag=True, help="The model's exact output, with no protections and no shortlist."),
    click.option("--guard", is_flag=True, help="Protect numbers, URLs, case and so on for a model that does not."),
    click.option(
        "--placeholders/--no-placeholders",
        default=None,
        help="Keep %s, {name}, tags and their like exactly.  [default: only in a catalogue]",
    ),
    click.option("--protect", metavar="REGEX", multiple=True, help="Keep what it matches too. Implies --placeholders."),
    one_file("--glossary", "Terms, each with the translation that has to appear."),
    one_file("--memory", "Your own translations. An exact match wins over the model.", "PATH"),
    click.option("--glossary-columns", metavar="A,B", help="The glossary's columns: the term and its translation."),
    click.option("--memory-columns", metavar="A,B", help="The memory's columns: the source and its translation."),
)

sampling = _together(
    click.option("--temperature", metavar="T", default=1.0, show_default=True, help="Lower is tamer; 0 is greedy."),
    click.option("--top-k", metavar="K", type=int, help="Draw from the K likeliest tokens only; 1 is greedy."),
    click.option(
        "--top-p", metavar="P", default=1.0, help="Draw from the fewest tokens that have probability P together."
    ),
    click.option("--seed", metavar="N", type=int, help="The same seed gives the same text.  [default: a new one]"),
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
    """Return the corpora as a config would name them: one for each target, or none if no flag was given."""
    if data is not None and source is None and not targets:
        return [{"path": data}]
    if data is None and (source is None) == (not targets):
        return [{"source": str(source), "target": target} for target in targets]
    raise InputError(f"Give either {flag}source with {flag}target, or {flag}data.")


def corpus_arguments(options: Options) -> list[str]:
    """Return the paths for `Model.evaluate_corpus`: --data, or --source and each --target, or none."""
    corpora = corpus_paths(options["source"], options["target"], options["data"])
    return [*corpora[0].values(), *options["target"][1:]] if corpora else []


def one(corpora: list[Any], flag: str) -> Any:
    """Return the only corpus, or None. Refuse several."""
    if len(corpora) > 1:
        raise InputError(f"Give {flag} once here.")
    return corpora[0] if corpora else None


def training_config(options: Options, flags: Options) -> dict[str, Any]:
    """Return the config that a command line stands for.

    It starts from --config. The `training_data` options and `flags`, which are by dotted key, override that, and --set
    overrides everything.
    """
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


def files_read(options: Options) -> list[str | None]:
    """Return the config, its corpora, the glossary and the memory, none of which an output may replace."""

    def names(value: object) -> list[str]:
        if isinstance(value, dict | list):
            return [name for one in (value.values() if isinstance(value, dict) else value) for name in names(one)]
        return [value] if isinstance(value, str) and Path(value).expanduser().is_file() else []

    return [
        *(options.get(name) for name in ("config", "glossary", "memory")),
        *names(read_settings(options).get("data")),
    ]


def read_settings(options: Options) -> dict[str, Any]:
    """Return the settings in --config. A command reads them only once, so that a warning about them comes once."""
    if options.get("config") is None:
        return {}
    from seq2seq.config.loading import read_config

    kept = click.get_current_context().meta
    if "settings" not in kept:
        kept["settings"] = read_config(options["config"])
    return dict(kept["settings"])


def load_model(options: Options, paths: Sequence[str | Path] | None = None) -> Model:
    """Load the model or ensemble that --model or --config names, or else the one at these paths."""
    import seq2seq

    return seq2seq.load(
        list(paths or _model_paths(options)),
        threads=options.get("threads"),
        precision=options.get("precision") or "float32",
        device=options.get("device") or "cpu",
    )


def _model_paths(options: Options) -> Sequence[str]:
    if options["model"]:
        return list(options["model"])
    if options["config"] is None:
        raise InputError("Give --model with a run folder, or --config with the config that trained it.")
    run = read_settings(options).get("output")
    if not isinstance(run, str):
        raise InputError(f"{options['config']} names no run folder in `output`.")
    return [run]


def read_models(options: Options) -> LoadedModel:
    """Return the networks and tokenizers of the model that --model or --config names."""
    from seq2seq.inference.model import loaded_of

    return loaded_of(load_model(options))


def with_config_defaults(options: Options, *names: str) -> Options:
    """Return the options, with a Seq2SeqSharp config's values for those of `names` that the command line lacks."""
    if options["config"] is None:
        return options
    from seq2seq.config.loading import command_defaults

    context, given = click.get_current_context(), dict(options)
    for name, value in command_defaults(options["config"]).items():
        if name in names and context.get_parameter_source(name) is _DEFAULT:
            given[name] = value
            context.set_parameter_source(name, click.core.ParameterSource.DEFAULT_MAP)  # It now counts as given.
    return given


def decoding_arguments(options: Options) -> dict[str, Any]:
    """Return the decoding options that the user gave, as keyword arguments for `Model.search` and its relatives.

    The others are left out, so that the library chooses their defaults.
    """
    from seq2seq.inference.keywords import NAMES

    source = click.get_current_context().get_parameter_source
    return {name: options[name] for name in NAMES if name in options and source(name) is not _DEFAULT}
