"""The package's folders show its architecture: imports run from the top down."""

import ast
from pathlib import Path

import tandemrl

PACKAGE = Path(tandemrl.__file__).parent
# Parts on one level may import each other.
LEVELS = [
    "__main__ __init__",
    "cli",
    "commands",
    "sweep",
    "analysis",
    "trainer",
    "runs",
    "config",
    "callbacks",
    "execution",
    "tandem",
    "acting",
    "algorithms",
    "networks optim datasets",
    "replay",
    "envs losses",
    "kernels",
    "utils",
    "settings",
    "errors",
]
LEVEL = {part: number for number, level in enumerate(LEVELS) for part in level.split()}


def imported(node):
    """The modules that it imports when it runs, within functions too."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


def imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        yield from ((part, path, name) for name in imported(ast.parse(path.read_bytes())))


def test_each_part_imports_only_those_below_it():
    ours = [(part, path, name) for part, path, name in imports() if name.startswith("tandemrl.")]
    assert {part for part, _, _ in ours} > {"cli", "tandem", "kernels"}
    assert [(path.name, name) for part, path, name in ours if LEVEL[name.split(".")[1]] < LEVEL[part]] == []


def test_nothing_below_the_configuration_knows_hydra():
    knowing = {part for part, _, name in imports() if name.partition(".")[0] in ("hydra", "omegaconf")}
    assert "config" in knowing and max(map(LEVEL.get, knowing)) == LEVEL["config"]


def test_at_most_eight_modules_lie_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 8
