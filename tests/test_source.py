"""Rules for the source that no linter checks."""

import ast
import re
from collections import defaultdict
from pathlib import Path

SRC = Path(__file__).parents[1] / "src"


def type_names(module):
    """Every class, and each top-level alias, which is known by its CamelCase."""
    yield from (node.name for node in ast.walk(module) if isinstance(node, ast.ClassDef))
    for node in module.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            if re.fullmatch(r"_?[A-Z]\w*[a-z]\w*", name):
                yield name


def test_no_type_name_is_defined_twice():
    places = defaultdict(list)
    for path in SRC.rglob("*.py"):
        for name in type_names(ast.parse(path.read_bytes())):
            places[name.lstrip("_")].append(str(path.relative_to(SRC)))
    assert {"Trial", "Setting"} <= places.keys()
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
