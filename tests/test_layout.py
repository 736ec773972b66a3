"""The rules of the layout that ruff and import-linter cannot hold by themselves."""

import ast
import re
from collections import defaultdict

import pytest

from helpers import ROOT

SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for folder in ("seq2seq", "cli", "scripts", "configs")
    for path in (ROOT / folder).rglob("*.py")
}
NAMED_TUPLES_OWN = {"_asdict", "_fields", "_field_defaults", "_make", "_replace"}
ASKS_THE_TASK = re.compile(
    r"""["']lm["']|\.task\b|\.encoder is\b|if [\w.]*config\.encoder\b(?! [=!]=)"""
    r"""|isinstance\([^)]*\b(EncoderDecoder|LanguageModel|\w*Task)\b"""
)
# These look a class up by the task, or refuse the wrong kind of model.
TASK_LOOKUPS = {"seq2seq/inference/evaluators.py", "seq2seq/models/registry.py", "seq2seq/storage/loaded_model.py"}


def package_of(path):
    parts = path.split("/")
    return "/".join(parts[:2]) if parts[0] == "seq2seq" else parts[0]


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in NAMED_TUPLES_OWN


def foreign_private_names(sources):
    """Return each use of a private name that its package does not define, or that it imports from another.

    Unlike ruff's SLF001, this also finds `self._name` of a base class in another package.
    """
    defined, used, found = defaultdict(set), [], []
    for path, text in sources.items():
        package = package_of(path)
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                defined[package].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[package].add(node.id)
            elif isinstance(node, ast.Attribute) and not ast.unparse(node).startswith("torch._foreach_"):  # documented
                if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
                    defined[package].add(node.attr)
                used.append((path, node.attr))
            elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("seq2seq"):
                is_foreign = package_of(node.module.replace(".", "/")) != package.removesuffix(".py")
                found += [(path, alias.name) for alias in node.names if is_foreign and is_private(alias.name)]
    return found + [(path, name) for path, name in used if is_private(name) and name not in defined[package_of(path)]]


def test_no_package_uses_the_private_members_of_another():
    assert foreign_private_names(SOURCES) == []


@pytest.mark.parametrize(
    "code", ["x._data", "x._data = 1", "class A(Tensor):\n  def f(self): self._data", "from seq2seq.a.b import _data"]
)
def test_each_kind_of_use_is_found(code):
    owner = {"seq2seq/a/b.py": "class Tensor:\n  def __init__(self): self._data = 1"}
    assert foreign_private_names(owner | {"seq2seq/c/d.py": code}) == [("seq2seq/c/d.py", "_data")]
    assert foreign_private_names(owner | {"seq2seq/a/d.py": code}) == []


def test_only_the_tasks_and_the_config_ask_which_task_it_is():
    asking = {path for path, text in SOURCES.items() if ASKS_THE_TASK.search(text)}
    # The PyTorch twin is no part of the product. It builds either kind of model from a config.
    exempt = ("seq2seq/tasks/", "seq2seq/config/", "scripts/torch_twin.py")
    assert {path for path in asking if not path.startswith(exempt)} == TASK_LOOKUPS
