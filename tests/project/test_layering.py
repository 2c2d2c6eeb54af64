"""A workload moves down the layers once, so imports point only upward."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "pipeline"
LAYERS = (
    *(
        "core",
        "ir",
        "targets",
        "ops",
        "workload",
        "planner",
        "generator",
        "sketch",
        "runner",
        "verifier",
        "model",
        "case",
    ),
    *("workers", "suite", "tune", "fuzz", "report", "api", "interop", "cli", "__init__", "__main__"),
)
MODULES = sorted(path.relative_to(SOURCE).with_suffix("").parts for path in SOURCE.rglob("*.py"))


def imported_by(module):
    """Dotted names, also of imports inside functions."""
    package = ".".join(("aclrun", *module[:-1]))
    for node in ast.walk(ast.parse(SOURCE.joinpath(*module).with_suffix(".py").read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def test_every_module_has_a_layer():
    assert {"core", "cli"} <= {module[0] for module in MODULES} <= set(LAYERS)


@pytest.mark.parametrize("layer", sorted({module[0] for module in MODULES}))
def test_imports_point_upward(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    downward = [
        f"{'.'.join(module)} imports {name}"
        for module in MODULES
        if module[0] == layer
        for name in imported_by(module)
        if name.startswith("aclrun.") and name.split(".")[1] not in allowed
    ]
    assert not downward


def test_only_the_runner_imports_pyopencl():
    users = {module[0] for module in MODULES for name in imported_by(module) if name.startswith("pyopencl")}
    assert users == {"runner"}
