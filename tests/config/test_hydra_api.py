"""The private parts of Hydra that app/ relies on. A release that changes one fails here first."""

import ast
import inspect
import pkgutil
from pathlib import Path

import pytest
from hydra.core.override_parser.types import IntervalSweep, RangeSweep

from mlplab import app
from mlplab.app.compose import parse

# Each name, and the arguments that app/ gives it, in order.
PRIVATE = {
    "callbacks.Callbacks": ["config"],
    "config_loader_impl.ConfigLoaderImpl": ["config_search_path"],
    "config_loader_impl.get_overrides_dirname": ["overrides", "exclude_keys", "item_sep", "kv_sep"],
    "hydra.Hydra": ["task_name", "config_loader"],
    "utils.create_config_search_path": ["search_path_dir"],
    "utils.get_args_parser": [],
}


def test_these_are_all_of_the_private_imports():
    trees = (ast.parse(path.read_bytes()) for path in Path(app.__file__).parent.glob("*.py"))
    found = {
        f"{node.module}.{alias.name}"
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("hydra._")
        for alias in node.names
    }
    assert found == {f"hydra._internal.{name}" for name in PRIVATE}


@pytest.mark.parametrize(("name", "arguments"), PRIVATE.items())
def test_each_takes_the_arguments_that_it_is_given(name, arguments):
    found = pkgutil.resolve_name(f"hydra._internal.{name}")
    assert list(inspect.signature(found).parameters) == arguments


def test_an_override_holds_its_sweep_unexpanded():
    assert parse("a=range(1,9,2)")._value == RangeSweep(start=1, stop=9, step=2)
    assert parse("a=tag(log,interval(0.1,1))")._value == IntervalSweep({"log"}, 0.1, 1.0)
