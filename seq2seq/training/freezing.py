"""Which weights are frozen, by the patterns of `train.freeze` and by `model.vectors.freeze`.

A pattern names a weight or a module by whole dotted components, and may have shell wildcards:

    encoder                  encoder.layers.0.feed_forward.up.weight, encoder.norm.gain, ...
    decoder.layers.1         all of that layer, but nothing of decoder.layers.10
    *.layers.[0-2]           the first three layers of both stacks
    self_attention           no name begins with this, so it is looked for inside the names

Looking at the beginnings first keeps `output`, the output layer, apart from each attention's `output` projection.
"""

import difflib
import math
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from seq2seq.config.settings import Settings
from seq2seq.errors import InputError
from seq2seq.nn.module import Module, Parameter, walk
from seq2seq.nn.network import Network

_MAX_NAMES_SHOWN = 8
_MEMBER = re.compile(r"^members\.\d+\.")  # A pattern that leaves this out holds for all members of an ensemble.


def trainable_parameters(network: Network, settings: Settings) -> dict[str, Parameter]:
    """Return the parameters that are not frozen, by name. Raise InputError if a pattern is of no use."""
    frozen = matching_parameters(network, settings.train.freeze) | _frozen_vectors(network, settings)
    trainable = {name: parameter for name, parameter in network.parameters().items() if parameter not in frozen}
    if not trainable:
        raise InputError(
            "train.freeze leaves no weight to train. Remove a pattern, or name smaller parts of the model. "
            f"Its parts are {_listed(_top_level(network.parameters()))}."
        )
    return trainable


def matching_parameters(module: Module, patterns: Sequence[str]) -> set[Parameter]:
    """Return the parameters that any of the patterns matches.

    A shared weight has several names, of which `s2s inspect` lists the first. A pattern that matches only the others is
    refused unless that weight is frozen anyway, because freezing it also freezes a part that the pattern does not name.
    """
    listed = module.parameters()
    every_name = {name: member for name, member in walk(module) if isinstance(member, Parameter)}
    names_by_pattern = {pattern: _matching_names(pattern, every_name) for pattern in patterns}
    matched = {listed[name] for names in names_by_pattern.values() for name in names if name in listed}
    for pattern, names in names_by_pattern.items():
        if not names:
            raise InputError(_no_match_message(pattern, listed))
        if listed.keys().isdisjoint(names) and (shared := {every_name[name] for name in names} - matched):
            first_name = next(name for name, parameter in listed.items() if parameter in shared)
            raise InputError(
                f"train.freeze: in this model, '{pattern}' shares its weights with {first_name}, so it cannot be "
                f"frozen alone. To freeze both, write {first_name}. Otherwise remove the pattern."
            )
    return matched


def summary(module: Module, trainable: Collection[str]) -> str | None:
    """Return a sentence that counts and names the frozen weights, or None if there are none."""
    sizes = {name: math.prod(parameter.shape) for name, parameter in module.parameters().items()}
    frozen = [name for name in sizes if name not in trainable]
    if not frozen:
        return None
    count, total = sum(sizes[name] for name in frozen), sum(sizes.values())
    # Each frozen weight is named by the largest module around it in which nothing is trained.
    partly_trained = {prefix for name in trainable for prefix in _prefixes(name)}
    parts = dict.fromkeys(next(part for part in _prefixes(name) if part not in partly_trained) for name in frozen)
    return f"Frozen: {count:,} of the {total:,} parameters ({count / total:.0%}), in {_listed(list(parts))}."


def _frozen_vectors(network: Network, settings: Settings) -> set[Parameter]:
    """Return the embeddings that start from pretrained word vectors, if those are to stay as they are."""
    vectors = settings.model.vectors
    if not vectors.freeze:
        return set()
    paths = {"source": vectors.source, "target": vectors.target}
    return {embedding.weight for side, embedding in network.embeddings().items() if paths[side]}


def _matching_names(pattern: str, names: Collection[str]) -> list[str]:
    """Return the names that begin with the pattern, or if there are none, those that have it further in."""

    def beginning_with(start: str) -> list[str]:
        def begins(name: str) -> bool:
            return fnmatchcase(name, start) or fnmatchcase(name, f"{start}.*")

        return [name for name in names if begins(name) or begins(_MEMBER.sub("", name))]

    # The word "embedding" means both sides, whether or not they share one table.
    starts = ("embedding", "source_embedding") if pattern == "embedding" else (pattern,)
    return [name for start in starts for name in beginning_with(start)] or beginning_with(f"*.{pattern}")


def _no_match_message(pattern: str, names: Collection[str]) -> str:
    candidates = {part for name in names for part in (*_prefixes(name), *name.split("."))}
    similar = difflib.get_close_matches(pattern, sorted(candidates), n=1)
    suggestion = f" Did you mean '{similar[0]}'?" if similar else ""
    if "," in pattern:
        suggestion = f" Put several patterns in brackets, as in [{pattern}]."
    return (
        f"train.freeze: '{pattern}' matches no weight of the model.{suggestion} The model's parts are "
        f"{_listed(_top_level(names))}, and `s2s inspect` lists every weight of a saved model."
    )


def _prefixes(name: str) -> list[str]:
    """Return "a", "a.b" and "a.b.c" for "a.b.c"."""
    components = name.split(".")
    return [".".join(components[:length]) for length in range(1, len(components) + 1)]


def _top_level(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name.partition(".")[0] for name in names))


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MAX_NAMES_SHOWN])
    return shown if len(names) <= _MAX_NAMES_SHOWN else f"{shown} and {len(names) - _MAX_NAMES_SHOWN} more"
