"""`s2s train`."""

import logging
from typing import Any

import click

from s2s_cli import options
from seq2seq.errors import InputError

log = logging.getLogger("seq2seq")


@click.command()
@options.training_data
@click.option("--output", metavar="DIR", help="The run folder: new, empty, or a run to resume.")
@click.option("--time", "max_time", metavar="T", help="How long it may take in all, such as 90s, 10m or 2h.")
@options.compute
def train(**given: Any) -> None:
    """Train a model. Run the same command again to resume.

    \b
    s2s train --source train.en --target train.de --output run --time 10m
    s2s train --config recipe.yaml --set train.max_epochs=30
    """
    from seq2seq.training.clock import Clock

    def find_config() -> dict[str, Any]:
        flags = {"train.max_time": given["max_time"], **{key: given[key] for key in ("output", "threads", "device")}}
        config = options.training_config(given, flags)
        if given["config"] is None and "data" in config and "output" not in config:
            raise InputError("Give --output too, which names a folder for the run.")
        if given["config"] is None and not {"output", "data"} <= config.keys():
            raise InputError("Give --config; or --output, and either --source with --target or --data.")
        if click.get_current_context().meta.get("plugins") and not _names_a_model(config):
            log.warning("--plugin is given, but model.type is not set, so this run has the built-in model.")
        return config

    # This is seq2seq.train, but the clock starts before the trainer is imported, so that --time counts that too.
    with Clock() as clock:
        from seq2seq.training.run import train_since

        train_since(clock, find_config)


def _names_a_model(config: dict[str, Any]) -> bool:
    """Tell whether a config that has not been checked yet sets model.type, or inherits it through train.init_from."""
    sections = ((config.get("model"), "type"), (config.get("train"), "init_from"))
    return any(isinstance(section, dict) and section.get(key) for section, key in sections)
