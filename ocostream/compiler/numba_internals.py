"""All that this package uses of numba beyond its documented interface.

Importing it fails if one of those parts has gone, since an override of a missing method would
otherwise do nothing in silence.
"""

import inspect
import pickle
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, codegen, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import make_overload_method_template
from numba.extending import infer_getattr, overload

NO_REFERENCE_COUNTS = {"_nrt": False}  # numba itself refuses an option that it does not know

for _name in ("codegen", "_optimize_final_module", "_finalize_final_module"):
    if not hasattr(codegen.JITCodeLibrary, _name):
        raise ImportError(f"numba {numba.__version__} lacks JITCodeLibrary.{_name}: use 0.68")


def processor() -> str:
    """Return the processor and the features that code is compiled for."""
    return str(cpu_target.target_context.codegen().magic_tuple())


def cache_folder(function: Callable[..., Any]) -> str:
    """Return the first writable folder among those in which numba would cache a function."""
    return str(caching.FunctionCache(function).cache_path)


def dump_compiled(compiled: Any) -> bytes:
    return bytes(serialize.dumps(compiled._reduce()))


def load_compiled(data: bytes) -> Any:
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        return compiler.CompileResult._rebuild(cpu_target.target_context, *pickle.loads(data))


def size_in_bytes(numba_type: Any) -> int:
    context = cpu_target.target_context
    return int(context.get_abi_sizeof(context.get_value_type(numba_type)))


def expose_method(
    name: str, parameters: tuple[str, ...], jit_options: dict[str, Any]
) -> dict[type, Callable[..., Any]]:
    """Teach numba one method signature of NamedTuples. Return a table to add each class's to."""
    methods: dict[type, Callable[..., Any]] = {}

    def resolve(self: Any, *args: Any) -> Any:
        return methods.get(self.instance_class)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(p, kind) for p in parameters])
    resolve.__signature__ = signature  # type: ignore[attr-defined]
    options = {"jit_options": jit_options, "strict": False}
    alias = f"{name}({', '.join(parameters)})"  # numba lowers one signature for each name
    template = make_overload_method_template(
        numba.types.BaseNamedTuple, alias, resolve, inline="never", **options
    )

    # numba's own `overload_method` would hide every other tuple's field of the same name.
    class OnlyWhereDefined(template):  # type: ignore[misc, valid-type]
        def resolve(self, owner: Any, attribute: str) -> Any:
            found = attribute == name and owner.instance_class in methods
            return super().resolve(owner, alias) if found else None

    infer_getattr(OnlyWhereDefined)
    overload(resolve, **options)(resolve)
    return methods


class InlineOnly(compiler.Compiler):  # type: ignore[misc]
    """A pipeline for functions that only ever run inlined in a kernel.

    numba would optimise each and generate its machine code, and then do it again for the caller.
    """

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
