"""A digest of all the code and constants that a kernel can reach, to name it by in the cache.

It reads bytecode, which holds no comments, and leaves out docstrings and line numbers.
"""

from __future__ import annotations

import dis
import functools
import hashlib
import importlib
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_STORE_NAME = dis.opmap["STORE_NAME"]


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == _PACKAGE


def fingerprint(*roots: object) -> str:
    """Return a digest of these values, and of the package's code that they name, however deep."""
    return _digest([*roots, _compiler_fingerprint()])


@functools.cache
def _compiler_fingerprint() -> str:
    """A module that extends numba shapes every kernel without being named, so it counts whole."""
    bodies: list[object] = []
    for path in sorted(Path(__file__).parent.glob("*.py")):
        source = path.read_bytes()
        if b"\nimport numba" in source or b"\nfrom numba" in source:
            module: Any = importlib.import_module(f"{__package__}.{path.stem}")
            bodies.append(FunctionType(module.__loader__.get_code(module.__name__), vars(module)))
    return _digest(bodies)


def _digest(waiting: list[Any]) -> str:
    lines, seen = [], set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, FunctionType | type):
            lines.append(f"{value.__module__}.{value.__qualname__}")
            if is_ours(value.__module__) and value not in seen:
                seen.add(value)
                waiting += _parts(value)
        elif isinstance(value, tuple):
            waiting += *value, len(value), type(value)
        elif isinstance(value, np.ndarray):
            lines.append(repr((value.dtype, value.tolist())))
        elif isinstance(value, str | bytes | int | float | np.generic):
            lines.append(repr(value))
        else:  # another library's module or function, or what compiled code cannot read
            lines.append(str(getattr(value, "__name__", type(value).__name__)))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _parts(owner: FunctionType | type) -> tuple[object, ...]:
    if isinstance(owner, type):
        methods = [item for item in vars(owner).values() if isinstance(item, FunctionType)]
        defaults = getattr(owner, "_field_defaults", {})
        return getattr(owner, "_fields", ()), *defaults.items(), *methods
    instructions, names = _read(owner.__code__)
    named = [owner.__globals__.get(name) for name in names if name != "__doc__"]
    modules = [item for item in named if isinstance(item, ModuleType) and is_ours(item.__name__)]
    attributes = [vars(module).get(name) for module in modules for name in names]
    enclosed = [cell.cell_contents for cell in owner.__closure__ or ()]
    return instructions, owner.__defaults__, *named, *attributes, *enclosed


@functools.cache
def _read(code: CodeType) -> tuple[str, tuple[str, ...]]:
    """Return the instructions of a function and of those inside it, and the names that they use."""
    steps: list[tuple[int, object]] = []
    names = code.co_names
    for operation, operand in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _STORE_NAME and code.co_names[operand] == "__doc__":
            steps.pop()  # the docstring of a module or a class
        elif operation:  # 0 is padding
            argument = code.co_consts[operand] if operation in dis.hasconst else operand
            if isinstance(argument, CodeType):
                argument, inner_names = _read(argument)
                names += inner_names
            elif isinstance(argument, frozenset):  # whose order differs between processes
                argument = sorted(map(repr, argument))
            steps.append((operation, argument))
    return repr((steps, names, code.co_varnames)), names
