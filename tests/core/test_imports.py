"""Modules load on first use, in whichever thread needs them, so none may wait for itself."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import soda_state

ROOT = Path(soda_state.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
# These load their own modules. That is safe while other threads enter only by the package.
ENTRANCES = {
    f"soda_state.{name}"
    for name in ("cli", "contrib.chat", "contrib.langgraph.saver", "fleet.drivers")
}


def imported_on_load(node):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield node.module
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not (
        isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    ):
        for child in ast.iter_child_nodes(node):
            yield from imported_on_load(child)


def test_two_threads_cannot_deadlock_on_a_first_import():
    """Python holds a module's lock while it loads that module's package and imports."""
    waits_for = {
        name: {name.rpartition(".")[0], *imported_on_load(ast.parse(path.read_bytes()))}
        for name, path in MODULES.items()
        if name not in ENTRANCES
    }
    assert "soda_state.errors" in waits_for["soda_state.core.registry"]
    TopologicalSorter(waits_for).prepare()  # Raises CycleError, with the modules in the cycle.
