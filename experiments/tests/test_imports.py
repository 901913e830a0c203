"""Imports run one way, and the commands that users wait for import nothing slow."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "analysis/dartio_analysis", ROOT / "experiments/dartio_testbed"]
# Each part of the testbed may use dartio_analysis and the rows above its own, but not its own row.
LAYERS = [
    {"errors", "interrupts"},
    {"output", "processes", "terminal"},
    {"destination", "scenario"},
    {"emulation", "replay", "simulation"},
    {"run", "tuning"},
    {"planning"},
    {"api", "cli"},
    {"__main__"},
    {"workflow"},
]
SLOW_TO_IMPORT = {"matplotlib", "numpy", "pandas"}


def imported_names(path, package):
    """Wherever in the file they are imported. `from a import b` gives `a.b`."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def graph():
    """For each module, those of the project that it imports."""
    names = {}
    for root in PACKAGES:
        for path in root.rglob("*.py"):
            package = ".".join(path.relative_to(root.parent).parent.parts)
            module = package if path.stem == "__init__" else f"{package}.{path.stem}"
            names[module] = set(imported_names(path, package))
    return {
        module: {name if name in names else name.rpartition(".")[0] for name in used} & set(names)
        for module, used in names.items()
    }


def part_of(module):
    package, _, rest = module.partition(".")
    return rest.partition(".")[0] if package == "dartio_testbed" and rest else package


def test_each_part_uses_only_the_layers_below_it(graph):
    rows = [{"dartio_analysis"}, {"dartio_testbed"}, *LAYERS]
    layer = {part: number for number, row in enumerate(rows) for part in row}
    assert set(map(part_of, graph)) == set(layer), "give each part a place in LAYERS"
    upward = [
        f"{module} imports {used}"
        for module, imports in graph.items()
        for used in imports
        if part_of(used) != part_of(module) and layer[part_of(used)] >= layer[part_of(module)]
    ]
    assert not upward


def test_no_modules_import_each_other(graph):
    TopologicalSorter(graph).prepare()  # its CycleError names them


def slow_imports(*arguments):
    """Those of the command, up to its end or to where its program says `started`."""
    command = [sys.executable, "-X", "importtime", "-m", "dartio_testbed", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-2000:]
    lines = done.stderr.partition("\nstarted\n")[0].splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in modules
    return modules & SLOW_TO_IMPORT


def test_run_ls_and_verify_start_without_pandas_or_matplotlib(monkeypatch):
    monkeypatch.setenv("DARTIO_BUFFER", "4MiB")
    program = ["--", "sh", "-c", "echo started >&2; dd if=/dev/zero of=out/a count=1 status=none"]
    for _ in ("a new result", "in place of an earlier one"):
        assert not slow_imports("run", "--dir=out", "--intercept=a", "-o", "result", *program)
        assert Path("result/summary.json").exists()
    assert not slow_imports("ls", "out")
    assert not slow_imports("verify", "out")
