"""Name a dependency that is missing or broken. This module itself needs none."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

_NOT_DEPENDENCIES = {"", "__main__", "ocostream", "ocostream_connectors", *sys.stdlib_module_names}


class DependencyError(ImportError):
    """A package that we need cannot be used. The message is one line and names it."""


@contextmanager
def naming_dependencies() -> Iterator[None]:
    """Raise `DependencyError` in place of an error that a dependency's install is to blame for."""
    try:
        yield
    except DependencyError:
        raise
    except Exception as error:
        packages = (module.partition(".")[0] for module in _modules_behind(error))
        if package := next((p for p in packages if p not in _NOT_DEPENDENCIES), None):
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise DependencyError(
                f"the dependency {package} is missing or broken ({cause}); "
                "install ocostream again, in a fresh environment"
            ) from error
        raise


def _modules_behind(error: Exception) -> Iterator[str]:
    """Yield the module that is absent or lacks a name, then those that were being imported."""
    if isinstance(error, ImportError):
        yield error.name or ""
    elif isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        yield error.obj.__name__
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "<module>":
            yield frame.f_globals.get("__name__", "")


def lazy_exports(
    package: str, file: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return `__getattr__`, `__dir__` and `__all__`, to load the names in a package's stub."""
    with naming_dependencies():
        import lazy_loader

        load, list_names, names = lazy_loader.attach_stub(package, file)
    # `from package import name` would hide an AttributeError behind "cannot import name".
    return naming_dependencies()(load), list_names, names
