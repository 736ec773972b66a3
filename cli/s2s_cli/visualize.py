from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq.graph import Graph


def _depth(context: click.Context, option: click.Parameter, value: str | None) -> int | None:
    if value is not None and value != "all" and not (value.isdecimal() and len(value) < 4 and int(value)):
        raise click.BadParameter("give a whole number from 1, or all.")
    return None if value is None else 1000 if value == "all" else int(value)


@click.command()
@click.option("--model", metavar="PATH", help="A run folder, its model folder, a checkpoint, or a graph file.")
@click.option("--config", metavar="FILE", help="In place of --model: the model that it has trained, or would.")
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="A setting, over those of --config.")
@click.option("--output", metavar="FILE", help="Ends in .html, .svg, .png, .pdf, .dot, .graphml or .json.")
@click.option("--depth", metavar="N|all", callback=_depth, help="Levels of boxes to show.  [default: one screenful]")
@click.option("--unfold", is_flag=True, help="Draw each of several layers that are alike.")
@click.option("--attention", metavar="SENTENCE", help="Draw the attention between this and its translation instead.")
def visualize(
    model: str | None,
    config: str | None,
    assignments: tuple[str, ...],
    output: str | None,
    depth: int | None,
    unfold: bool,
    attention: str | None,
) -> None:
    """Draw a network, or its attention to a sentence.

    \b
    s2s visualize --model run --output network.html
    s2s visualize --set model.preset=base --output base.svg --depth all
    s2s visualize --model run --attention "A dog runs." --output attention.png
    """
    from seq2seq.config.loading import command_defaults
    from seq2seq.graph.storage import FORMATS
    from seq2seq.plots import pictures
    from seq2seq.storage.protected_files import check_output

    if (model is None) == (config is None and not assignments):
        raise InputError("Give either --model, or --config or --set.")
    if not (output := output or command_defaults(config).get("picture")):
        raise InputError("Give --output, such as network.html or network.svg.")
    path = Path(output).expanduser()
    suffixes = pictures.GRAPH_SUFFIXES if attention is None else pictures.ATTENTION_SUFFIXES
    if path.suffix.lower() not in suffixes:
        raise InputError(f"--output is {output}, but it must end in one of {', '.join(suffixes)}.")
    if (depth or unfold) and (attention is not None or path.suffix.lower() in FORMATS):
        raise InputError("--depth and --unfold are for pictures of a network. A graph file always holds all of it.")
    check_output(path, [config, model if model and Path(model).expanduser().is_file() else None])

    if attention is None:
        pictures.write_graph(_graph(model, config, assignments), Path(model or "").name, path, depth, not unfold)
        click.echo(f"Wrote {path}.", err=True)
    else:
        from seq2seq.config.loading import check, read_config
        from seq2seq.config.settings import Settings
        from seq2seq.storage.model_folder import find_model, read_model

        if assignments:
            raise InputError("--attention needs a trained model, so --set does not go with it.")
        folder = check(Settings, read_config(config)).output if config else str(model)
        click.echo(pictures.write_attention(read_model(find_model(folder)), attention, path))


def _graph(model: str | None, config: str | None, assignments: tuple[str, ...]) -> Graph:
    from seq2seq import graph
    from seq2seq.config.loading import override, read_config
    from seq2seq.graph.storage import is_graph
    from seq2seq.plots.network import graph_of, network_of
    from seq2seq.storage.model_folder import find_model, read_model

    if model is not None:
        return (
            graph.load(model) if is_graph(Path(model).expanduser()) else graph_of(read_model(find_model(model)).network)
        )
    settings = {} if config is None else read_config(config)
    if not assignments and isinstance(run := settings.get("output"), str) and Path(run, "model").expanduser().is_dir():
        return graph_of(read_model(find_model(run)).network)
    for assignment in assignments:
        override(settings, assignment)
    return graph_of(network_of(settings))
