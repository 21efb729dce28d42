"""Compile a kernel through numba's disk cache, under a name that makes the cache safe.

numba files its cache under the function's name and notices no edit to a callee. So the name is
made to change with the argument types and with every source file that the kernel can reach.
"""

from __future__ import annotations

import functools
import gc
import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from numba.core import event

_PACKAGE = __name__.partition(".")[0]
_IMPORT = re.compile(rf"^from ({_PACKAGE}[\w.]*) import", re.MULTILINE)

_announcers: list[Callable[[], None]] = []
_dispatchers: list[object] = []  # an entry point lives only as long as its dispatcher


def announce_compiles(callback: Callable[[], None]) -> None:
    """Have `callback` called before each compile that the disk cache cannot spare."""
    _announcers.append(callback)


def compile_cached(
    function: Any, signature: tuple[Any, ...], classes: Sequence[type], options: dict[str, Any]
) -> Callable[..., Any]:
    """Return the entry point of `function` for a signature that is built from `classes`."""
    modules = {function.__module__, *(cls.__module__ for cls in classes)}
    names = [f"{cls.__module__}.{cls.__qualname__}" for cls in classes]
    sources = [_source(module) for module in sorted(_reachable(modules))]
    digest = hashlib.sha256(f"{signature}{names}{''.join(sources)}".encode()).hexdigest()
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__qualname__ = f"{function.__name__}_{digest[:16]}"

    def build(cache: bool) -> Callable[..., Any]:
        dispatcher = numba.njit(twin, cache=cache, **options)
        _dispatchers.append(dispatcher)
        return cast(Callable[..., Any], dispatcher.compile(signature))

    with event.install_listener("numba:compile", _Announcer()), _collecting_seldom():
        try:
            # An entry that names a user's class would break later programs, which lack the class.
            return build(cache=all(map(_is_ours, modules)))
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            return build(cache=False)  # no folder is writable, or the entry is damaged


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """numba makes millions of objects, and walking them for cycles takes a tenth of its time."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and 100_000)  # 0 means never
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, compile_event: object) -> None:
        if not self.announced:
            self.announced = True
            for callback in _announcers:
                callback()

    def on_end(self, compile_event: object) -> None:
        pass


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == _PACKAGE


def _reachable(modules: Iterable[str]) -> set[str]:
    """Return the package's modules among these, with all that they import from it."""
    found: set[str] = set()
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found and _is_ours(module):
            found.add(module)
            waiting += _IMPORT.findall(_source(module))
    return found


@functools.cache
def _source(module: str) -> str:
    return Path(cast(str, sys.modules[module].__file__)).read_text("utf-8")
