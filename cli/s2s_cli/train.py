import time
from typing import Any

import click

from s2s_cli import options
from seq2seq.errors import InputError


@click.command()
@click.option("--config", metavar="FILE", help="Settings, as YAML or JSON. The other options override it.")
@options.corpus()
@click.option("--valid-source", metavar="FILE", help="Validation text.  [default: a slice of the training data]")
@click.option("--valid-target", metavar="FILE", multiple=True, help="Its translation.")
@click.option("--valid-data", metavar="PATH", help="Both sides of the validation text in one file.")
@click.option("--output", metavar="DIR", help="The run folder: new, empty, or a run to resume.")
@click.option("--time", "max_time", metavar="T", help="How long it may take in all, such as 90s, 10m or 2h.")
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Any setting, such as model.dim=256.")
@options.compute
def train(**given: Any) -> None:
    """Train a model. Run the same command again to resume.

    \b
    s2s train --source train.en --target train.de --output run --time 10m
    s2s train --config recipe.yaml --set train.max_epochs=30
    """
    started = time.monotonic()  # the imports count towards --time
    from seq2seq.config.loading import assign, override, read_config
    from seq2seq.training.run import train_since

    corpora = options.corpus_paths(given["source"], given["target"], given["data"])
    valid = options.corpus_paths(given["valid_source"], given["valid_target"], given["valid_data"], "--valid-")
    flags = {
        "data.train": options.one(corpora, "--target"),
        "data.valid": options.one(valid, "--valid-target"),
        "train.max_time": given["max_time"],
        **{key: given[key] for key in ("output", "threads", "device")},
        **{f"data.{key}": given[key] for key in options.READING},
    }
    config = {} if given["config"] is None else read_config(given["config"])
    for key, value in flags.items():
        if value is not None:
            assign(config, key, value)
    for assignment in given["assignments"]:
        override(config, assignment)
    if given["config"] is None and not {"output", "data"} <= config.keys():
        raise InputError("Give --config; or --output, and either --source with --target or --data.")
    train_since(started, config)
