"""A numba pipeline for functions that only ever run inlined in a kernel.

numba optimises each function and generates its machine code, callees included, and then does it
all again for the caller. In a deep nest of learners that is over half of the time to compile.
"""

from typing import Any

from numba.core import codegen, compiler


class InlineOnly(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: None, *args: Any) -> None:
        super().__init__(typing, target, _Unoptimised(target.codegen(), "inlined"), *args)


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Holds LLVM's intermediate code for callers to link, and never reaches the engine."""

    @property
    def codegen(self) -> Any:
        return _WithoutEngine(self._codegen)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _WithoutEngine:
    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def set_env(self, name: str, environment: object) -> None:
        pass
