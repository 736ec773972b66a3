from pathlib import Path

import click

from s2s_cli import options
from seq2seq.errors import InputError

_ALL_LEVELS = 1000  # No picture is this deep.


def _depth(context: click.Context, option: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    if value == "all":
        return _ALL_LEVELS
    if not (value.isdecimal() and len(value) < 4 and int(value)):
        raise click.BadParameter("give a whole number from 1, or all.")
    return int(value)


@click.command()
@click.option("--model", metavar="PATH", help="A run folder, its model folder, a checkpoint, or a graph file.")
@options.one_file("--config", "Draw the model that this config has trained, or would train.")
@click.option(
    "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Change a setting, with or without --config."
)
@click.option("--output", metavar="FILE", help="The file to write: .html, .svg, .png, .pdf, .dot, .graphml or .json.")
@click.option("--depth", metavar="N|all", callback=_depth, help="Levels of boxes to show.  [default: one screenful]")
@click.option("--unfold", is_flag=True, help="Draw every layer, even if several are identical.")
@click.option("--attention", metavar="SENTENCE", help="Translate this sentence, and draw the attention instead.")
@click.option("--target-lang", metavar="TAG", help="The language that a multilingual model translates it into.")
def visualize(
    model: str | None,
    config: str | None,
    assignments: tuple[str, ...],
    output: str | None,
    depth: int | None,
    unfold: bool,
    attention: str | None,
    target_lang: str | None,
) -> None:
    """Draw a network, or its attention to a sentence.

    \b
    s2s visualize --model run --output network.html
    s2s visualize --set model.preset=base --output base.svg --depth all
    s2s visualize --model run --attention "A dog runs." --output attention.png
    """
    from seq2seq.config.loading import command_defaults
    from seq2seq.graph.storage import SUFFIXES
    from seq2seq.plots import pictures
    from seq2seq.plots.attention import attention_of
    from seq2seq.plots.network import find_graph, find_trained_model
    from seq2seq.storage.protected_files import check_output

    if (model is None) == (config is None and not assignments):
        raise InputError("Give either --model, or --config or --set.")
    if not (output := output or command_defaults(config).get("picture")):
        raise InputError("Give --output, such as network.html or network.svg.")
    path = Path(output).expanduser()
    suffixes = pictures.GRAPH_SUFFIXES if attention is None else pictures.ATTENTION_SUFFIXES
    if path.suffix.lower() not in suffixes:
        raise InputError(f"--output is {output}, but it must end in one of {', '.join(suffixes)}.")
    if (depth or unfold) and (attention is not None or path.suffix.lower() in SUFFIXES):
        raise InputError("--depth and --unfold are for pictures of a network. A graph file always holds all of it.")
    if assignments and attention is not None:
        raise InputError("--attention needs a trained model, so --set does not go with it.")
    check_output(path, [config, model if model and Path(model).expanduser().is_file() else None])

    if attention is None:
        pictures.write_graph(find_graph(model, config, assignments), Path(model or "").name, path, depth, not unfold)
        click.echo(f"Wrote {path}.", err=True)
    else:
        weights = attention_of(find_trained_model(model, config).for_language(target_lang), attention)
        pictures.write_attention(weights, path)
        click.echo(weights.translation)
