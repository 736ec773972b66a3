"""Every call that a release accepted is still accepted, and means the same. New optional arguments are welcome."""

import inspect
import pkgutil
from inspect import Parameter

import pytest

from compatibility.interface import HERE, MODULES

LINES = sorted({line for path in HERE.glob("*/python.txt") for line in path.read_text().splitlines()})
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def signature(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def breaks(old, new):
    """Yield each way in which a call that suits the `old` signature could fail, or differ, with the `new` one."""
    positional = [parameter for parameter in new.parameters.values() if parameter.kind in BY_POSITION]
    kinds, matched = {parameter.kind for parameter in new.parameters.values()}, set()
    for place, was in enumerate(old.parameters.values()):
        if was.kind in VARIADIC:
            if was.kind not in kinds or (was.kind == Parameter.VAR_POSITIONAL and len(positional) != place):
                yield f"{was} no longer takes the rest"
            continue
        now = new.parameters.get(was.name)
        if was.kind in BY_POSITION:
            now = positional[place] if place < len(positional) else None
        if now is None or (was.kind in BY_KEYWORD and (now.name != was.name or now.kind not in BY_KEYWORD)):
            yield f"{was.name} is removed, renamed or moved"
            continue
        matched.add(now.name)
        if was.default is ...:  # it stands for a default that a factory makes
            if now.default is now.empty:
                yield f"{was.name} has lost its default"
        elif was.default is not was.empty and now.default != was.default:
            yield f"the default of {was.name} has changed"
    for now in new.parameters.values():
        if now.name not in matched and now.default is now.empty and now.kind not in VARIADIC:
            yield f"{now.name} is required"


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.partition("(")[0])
def test_a_released_name_is_public_and_takes_what_it_took(line):
    path, callable_, parameters = line.partition("(")
    owner, _, name = path.rpartition(".")
    if owner in MODULES:
        assert name in pkgutil.resolve_name(owner).__all__
    value = getattr(pkgutil.resolve_name(owner), name)
    if callable_:
        assert list(breaks(signature(parameters.removesuffix(")")), inspect.signature(value))) == []


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        ("a, b=1, *, c=2", True),
        ("a, b=1, d=0, *, e=3, c=2", True),
        ("a=0, b=1, c=2", True),
        ("a, b=1", False),
        ("x, b=1, *, c=2", False),
        ("a, c=2, b=1", False),
        ("a, d=0, b=1, *, c=2", False),
        ("a, *, b=1, c=2", False),
        ("a, /, b=1, *, c=2", False),
        ("a, b=2, *, c=2", False),
        ("a, b, *, c=2", False),
        ("a, b=1, *, c=2, d", False),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(new, compatible):
    assert (not list(breaks(signature("a, b=1, *, c=2"), signature(new)))) == compatible
