"""Hashes of objects in memory: a script's or a notebook's classes and functions, which no module holds.

A function counts by its bytecode and by all that it refers to, so the rest of its file may change.
"""

import dis
import hashlib
import io
import logging
import sys
from argparse import Namespace
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
import torch
from pydantic import BaseModel

from tandemrl.config import code
from tandemrl.errors import ConfigError

_LITERALS = (type(None), bool, int, float, complex, str, bytes, range, torch.dtype, torch.device)
# Of the names with two underscores, a class's body defines these. Python and pydantic add the others.
_METHODS = (FunctionType, staticmethod, classmethod, property)
_BOOKKEEPING = ("_abc_impl", "model_fields", "model_computed_fields")


def fingerprint(value: Any) -> str:
    """Raises if `value` holds something that has no exact description, such as a connection."""
    return hashlib.sha256(repr(_Outliner().outline(value)).encode()).hexdigest()[:12]


def import_name(value: Any) -> str | None:
    """`module.Name`, if another process can import `value` by that."""
    module, name = (
        sys.modules.get(getattr(value, "__module__", None) or ""),
        getattr(value, "__qualname__", ""),
    )
    if not (module and _is_importable(module) and vars(module).get(name) is value):
        return None
    paths = [module.__name__]
    if is_library(value):  # Its public name, as in `torch.optim.SGD`.
        paths = list(accumulate(module.__name__.split("."), "{}.{}".format))
    return next(f"{path}.{name}" for path in paths if vars(sys.modules[path]).get(name) is value)


def is_library(value: Any) -> bool:
    """Whether the class or function is ours or an installed package's, whose versions `run.json` has."""
    module = sys.modules.get(value.__module__)
    return module is not None and _is_importable(module) and _module_hash(module.__name__) is None


def references(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals and the enclosing variables that `function` reads.

    Where it reads `args.size` or `settings["size"]`, only that value counts, and not the other settings.
    """
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    enclosing = {name: cell.cell_contents for name, cell in cells}
    scopes = {"LOAD_GLOBAL": function.__globals__, "LOAD_NAME": function.__globals__, "LOAD_DEREF": enclosing}
    steps = list(instructions(function.__code__))
    for load, second, third in zip(steps, steps[1:], [*steps[2:], None], strict=False):
        if load.opname in scopes and load.argval in scopes[load.opname]:
            value = scopes[load.opname][load.argval]
            is_item = second.opname == "LOAD_CONST" and third and third.opname == "BINARY_SUBSCR"
            if second.opname == "LOAD_ATTR" and second.argval in _settings(value):
                value = getattr(value, second.argval)
            elif is_item and type(value) is dict:
                value = value.get(second.argval)
            yield load.argval, value


def instructions(body: CodeType) -> Iterator[dis.Instruction]:
    """Those of `body`, then those of the functions and comprehensions inside it."""
    yield from (each for each in dis.get_instructions(body) if each.opname != "EXTENDED_ARG")
    for constant in body.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


class _Outliner:
    """Turns an object into nested plain values."""

    def __init__(self) -> None:
        self._open: list[Any] = []

    def outline(self, value: Any) -> Any:
        if type(value) in _LITERALS:
            return repr(value)
        for depth, outer in enumerate(reversed(self._open)):
            if outer is value:
                return "again", depth
        self._open.append(value)
        try:
            return self._outline(value)
        finally:
            self._open.pop()

    def _each(self, *values: Any) -> list[Any]:
        return [self.outline(value) for value in values]

    def _outline(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value).__name__, self._each(*value)
        if type(value) in (set, frozenset):
            return "set", sorted(map(repr, self._each(*value)))
        if type(value) in (dict, MappingProxyType):
            return "dict", self._each(*value.items())
        if isinstance(value, torch.Tensor):
            data = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            return str(value.dtype), tuple(value.shape), hashlib.sha256(data.tobytes()).hexdigest()
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, ModuleType) and _is_importable(value):
            return value.__name__, _module_hash(value.__name__)
        if name := import_name(value):
            return name, _module_hash(value.__module__)
        if isinstance(value, type | FunctionType | CodeType):
            return self._code(value)
        if isinstance(value, MethodType):
            return self._each(value.__func__, value.__self__)
        if isinstance(value, property):
            return self._each(value.fget, value.fset)
        if isinstance(value, cached_property):
            return self.outline(value.func)
        if callable(wrapped := getattr(value, "__wrapped__", None)):  # As under `staticmethod` or `cache`.
            return self._each(type(value), wrapped)
        if isinstance(value, gymnasium.Space):  # Drawing a sample does not make it another space.
            return self._each(type(value), {key: v for key, v in vars(value).items() if key != "_np_random"})
        if isinstance(value, logging.Logger) or (isinstance(value, io.IOBase) and not value.readable()):
            return "output"
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # Objects refuse to be copied in every way.
            raise ConfigError(f"it refers to a {type(value).__name__}, which cannot be compared") from None
        if isinstance(reduced, str):
            return self._each(type(value), reduced)
        return self._each(*(list(part) if isinstance(part, Iterator) else part for part in reduced))

    def _code(self, value: type | FunctionType | CodeType) -> Any:
        if isinstance(value, CodeType):
            steps = [
                each for each in dis.get_instructions(value) if each.opname not in ("NOP", "EXTENDED_ARG")
            ]
            offsets = [each.offset for each in steps]
            return value.co_varnames, [
                (each.opname, bisect_left(offsets, each.argval))
                if each.opcode in dis.hasjrel
                else (each.opname, self.outline(_argument(each, value)))
                for each in steps
            ]
        if isinstance(value, FunctionType):
            given = value.__defaults__, value.__kwdefaults__
            if is_library(value):  # A decorator's inner function, which holds what it decorates.
                return value.__qualname__, self._each(
                    given, [c.cell_contents for c in value.__closure__ or ()]
                )
            imported = [each.argval for each in instructions(value.__code__) if each.opname == "IMPORT_NAME"]
            return self._each(
                value.__code__, given, list(references(value)), list(map(_module_hash, imported))
            )
        if is_library(value):
            return value.__module__, value.__qualname__
        members = {
            name: member
            for name, member in sorted(vars(value).items())
            if name not in _BOOKKEEPING and (not name.startswith("__") or isinstance(member, _METHODS))
        }
        if issubclass(value, BaseModel):
            fields = {**value.model_fields, **value.__private_attributes__}
            members |= {name: attrgetter("default", "default_factory")(each) for name, each in fields.items()}
        return self._each(value.__bases__, members)


def _argument(instruction: dis.Instruction, body: CodeType) -> Any:
    """Python 3.11 leaves the names of a call's keywords unresolved."""
    return body.co_consts[instruction.arg or 0] if instruction.opcode in dis.hasconst else instruction.argval


def _settings(value: Any) -> dict[str, Any]:
    holds_settings = isinstance(value, Namespace | SimpleNamespace) or is_dataclass(type(value))
    return getattr(value, "__dict__", {}) if holds_settings else {}


def _is_importable(module: ModuleType) -> bool:
    return module.__name__ != "__main__" and getattr(module, "__spec__", None) is not None


def _module_hash(name: str) -> str | None:
    """The hash of a module of the user's, as the command works it out. None for a library's."""
    return code.of_gym_id(f"{name}:")
