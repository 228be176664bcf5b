"""The user's code that a configuration names: where it is found, and whether it has changed."""

import ast
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from tandemrl.config.options import CODE, TARGET
from tandemrl.errors import ConfigError, describe, suggestion

WRAPPERS = "env.wrappers"

# `run.json` has their versions.
_LIBRARIES = ("tandemrl", "torch", "gymnasium")
_ENTRY_POINT = re.compile(r"(\w+(?:\.\w+)*):\w[\w./-]*")
_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")]


def search_in(*folders: str | None) -> None:
    """Let `_target_` name modules in these folders. Installed packages come first."""
    for folder in (str(Path(each).resolve()) for each in folders if each):
        if folder not in sys.path:
            sys.path.append(folder)
    invalidate_caches()


def targeted(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each section that names a class, with its key."""
    if TARGET in values:
        yield prefix.rstrip("."), values
    for key, value in values.items():
        if isinstance(value, dict):
            yield from targeted(value, f"{prefix}{key}.")
        elif f"{prefix}{key}" == WRAPPERS and isinstance(value, list):
            yield from ((WRAPPERS, each) for each in value if isinstance(each, dict) and TARGET in each)


def fingerprint(key: str, target: Any) -> str | None:
    """A hash of the target's module and of the user's modules that it imports, found without running them.

    Comments and layout do not count. None for a library's class; any installed wrapper is one.
    """
    typed = named(key, target)
    module = target.rpartition(".")[0] if isinstance(target, str) else ""
    if not module or not all(part.isidentifier() for part in target.split(".")):
        raise ConfigError(f"{typed} does not name a class. Write it as module.Class, for the file module.py.")
    package = module.partition(".")[0]
    if package in _LIBRARIES:
        return None
    if not (start := _file(module)):
        raise ConfigError(
            f"{typed}: there is no module {module}. Put its file in the current folder, or in the one that "
            "--config-dir names."
        )
    if key == WRAPPERS and _is_installed(start):
        return None
    return _hash_modules(module, typed)


def _hash_modules(module: str, typed: str, *, entry_points: bool = False) -> str:
    """With `entry_points`, a text such as "maze.envs:Maze" counts as an import, as it is for Gymnasium."""
    sources: dict[str, str] = {}
    package, waiting = module.partition(".")[0], [module]
    while waiting:
        name = waiting.pop()
        if name in sources or name.partition(".")[0] in _LIBRARIES or not (path := _file(name)):
            continue
        if name.partition(".")[0] != package and _is_installed(path):
            continue
        try:
            tree = ast.parse(path.read_bytes(), path)
        except SyntaxError as error:
            raise ConfigError(f"{typed}: {path}, line {error.lineno}: {error.msg}. Correct it.") from None
        sources[name] = ast.unparse(tree)
        waiting += _imports(tree, name if path.stem == "__init__" else name.rpartition(".")[0])
        if entry_points:
            texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
            waiting += [found[1] for text in texts if (found := _ENTRY_POINT.fullmatch(str(text)))]
        if "." in name:
            waiting.append(name.rpartition(".")[0])
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]


def of_gym_id(env_id: str | None) -> str | None:
    """The hash of the user's module in `module:Name-v0`, then another if its entry points name more."""
    module, colon, _ = (env_id or "").partition(":")
    path = _file(module) if colon and all(part.isidentifier() for part in module.split(".")) else None
    if not path or _is_installed(path) or module.partition(".")[0] in _LIBRARIES:
        return None
    hashes = (_hash_modules(module, f"env.id={env_id}", entry_points=each) for each in (False, True))
    return "-".join(dict.fromkeys(hashes))


def of_env(env_id: str | None, target: str | None) -> str | None:
    """`env.module_hash`. A `_target_` has one only if entry points name modules that its `_code_` lacks."""
    if target is None:
        return of_gym_id(env_id)
    hashes = of_gym_id(f"{str(target).rpartition('.')[0]}:")
    return hashes if hashes and "-" in hashes else None


def module_edited(now: str | None, stored: str | None) -> bool:
    """Whether two of `of_gym_id`'s hashes differ. Before format 3, only its first part was stored."""
    return bool(now and stored) and stored not in (now, str(now).partition("-")[0])


@cache
def check_env(env_id: str | None, target: str | None, expected: str | None) -> None:
    """Refuse an environment whose modules are no longer the job's. A process imports them once."""
    if expected and module_edited(of_env(env_id, target), expected):
        raise ConfigError(
            f"A module of the environment {target or env_id} has been edited since this job was set up. "
            "Restore it, or train the new version in another output_dir."
        )


def named(key: str, target: Any) -> str:
    """The override that names a class, for messages."""
    return f"{key}=[{target}]" if key == WRAPPERS else f"{key}.{TARGET}={target}"


def _is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, _INSTALLED))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    """Names that may be modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _file(module: str) -> Path | None:
    top, *rest = module.split(".")
    spec = find_spec(top) if top != "__main__" else None
    if spec and not rest:
        return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
    stems = [Path(folder, *rest) for folder in (spec and spec.submodule_search_locations) or ()]
    return next(
        (p for stem in stems for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None
    )


def load(key: str, section: dict[str, Any]) -> Any:
    """The class or function that the section names."""
    return _imported(key, section[TARGET], section.get(CODE))


@cache
def _imported(key: str, target: str, expected: str | None) -> Any:
    typed, (module, _, name) = named(key, target), target.rpartition(".")
    if fingerprint(key, target) != expected:
        raise ConfigError(
            f"{typed} has been edited since this job was set up. Restore the code, or repeat the command "
            "that trains, to run the new version as a new job."
        )
    try:
        namespace = import_module(module)
    except Exception as error:  # The module's own code runs.
        raise ConfigError(f"{typed} cannot be imported ({describe(error)}). Correct {module}.") from error
    if not hasattr(namespace, name):
        remedy = suggestion(name, [each for each, value in vars(namespace).items() if callable(value)])
        if _is_installed(Path(namespace.__file__ or "")):
            remedy += " If you mean a file of yours with the same name, rename it."
        raise ConfigError(f"{typed}: {namespace.__file__} has no {name}. {remedy}")
    return getattr(namespace, name)
