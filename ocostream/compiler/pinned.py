"""A list of compiled values that a kernel takes at the price of one integer.

numba unpacks a nested tuple array by array on every call, which for a whole model costs more
than learning a row. Here each value is unpacked once, into memory that kernels index directly.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils

from ocostream.compiler.arrays import Ints
from ocostream.compiler.jit import Container, is_native, kernel, shape_of
from ocostream.compiler.numba_internals import size_in_bytes
from ocostream.compiler.template import Block, Template

Item = TypeVar("Item")


class Pinned(Container, Generic[Item]):
    """A growing list of values of one type. It keeps their arrays alive; kernels check no index."""

    def __init__(self, first: Item) -> None:
        self.sample: Item = first
        self.shape = _shape_number(first)
        self._items: list[Item | _Unviewed] = [first]
        if self.shape not in _stores:
            _stores[self.shape] = _store_for(self)
        self._width = _stores[self.shape].width
        self._memory = np.zeros(self._width, np.uint8)
        self.address = self._memory.ctypes.data
        _stores[self.shape].write(self, 0, first)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Item:
        if isinstance(item := self._items[index], _Unviewed):
            item = self._items[index] = item.template.view(item.block)
        return cast(Item, item)

    def __setitem__(self, index: int, item: Item) -> None:
        """Replace an item or, at the index after the last, add one."""
        self._hold(index, item, _shape_number(item))
        self.sample = item
        _stores[self.shape].write(self, index, item)

    def append(self, item: Item) -> None:
        self[len(self)] = item

    def put_copy(self, index: int, original: Original[Item]) -> None:
        """Like assigning a deep copy, whose Python objects are made only when it is first read."""
        block = original.template.block.copy()
        self._hold(index, _Unviewed(original.template, block), original.shape)
        words = self._memory[index * self._width : (index + 1) * self._width].view(np.int64)
        np.add(original.words, original.is_address * block.ctypes.data, out=words)

    def clear(self) -> None:
        self._items.clear()

    def keep(self, indices: Ints) -> None:
        """Hold only these items, in this order."""
        rows = self._memory[: len(self) * self._width].reshape(len(self), self._width)
        rows[: len(indices)] = rows[indices]
        self._items = [self._items[index] for index in indices]
        self.sample = self[0] if self._items else self.sample

    def __reduce__(self) -> Any:
        raise TypeError("addresses mean nothing in a copy: copy the items instead")

    def _hold(self, index: int, item: Item | _Unviewed, shape: Hashable) -> None:
        if shape != self.shape:
            raise TypeError("pinned values must all be of one type")
        if index != len(self):
            self._items[index] = item
            return
        if (needed := (index + 1) * self._width) > len(self._memory):
            self._memory = np.resize(self._memory, 2 * needed)
            self.address = self._memory.ctypes.data
        self._items.append(item)


class Original(Generic[Item]):
    """A value that compiled code can take, ready for `Pinned.put_copy`.

    Two copies pin to the same words, but for their arrays' addresses, which move with the block.
    """

    def __init__(self, item: Item) -> None:
        self.template, self.shape = Template(item), _shape_number(item)
        blocks = self.template.block, self.template.block.copy()
        first, second = (Pinned(self.template.view(b))._memory.view(np.int64) for b in blocks)
        self.is_address = (second - first == blocks[1].ctypes.data - blocks[0].ctypes.data) * 1
        self.words = first - self.is_address * blocks[0].ctypes.data


class _Unviewed(NamedTuple):
    template: Template[Any]
    block: Block


class _Store(NamedTuple):
    width: int
    write: Callable[[Any, int, Any], None]


_stores: dict[Hashable, _Store] = {}


def _store_for(pinned: Pinned[Any]) -> _Store:
    if not is_native(pinned.sample):  # an interpreted kernel reads the items themselves
        return _Store(0, lambda *_: None)
    return _Store(_type_of(pinned).width, _store.bind(pinned, 0, pinned.sample))


_shapes: dict[Hashable, int] = {}
_numbers = itertools.count()


def _shape_number(item: object) -> int:
    """Number each shape, since the shape itself would take more memory than a small model."""
    return _shapes.setdefault(shape_of(item), next(_numbers))


@kernel
def _store(pinned: Pinned[Item], index: int, item: Item) -> None:
    pinned[index] = item


class _PinnedType(numba.types.Type):  # type: ignore[misc]
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Pinned[{item}]")

    @property
    def key(self) -> Any:
        return self.item

    @functools.cached_property
    def width(self) -> int:
        return size_in_bytes(self.item)


_types: dict[Hashable, _PinnedType] = {}


def _type_of(pinned: Pinned[Any], context: object = None) -> _PinnedType:
    if pinned.shape not in _types:
        _types[pinned.shape] = _PinnedType(numba.typeof(pinned.sample))
    return _types[pinned.shape]


def _unbox(pinned_type: _PinnedType, pinned: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr(pinned, _kept_string(c, "address"))
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return extending.NativeValue(pointer)


def _kept_string(c: Any, text: str) -> Any:
    """Return a Python string that is made once. To make it costs as much as a prediction."""
    module = c.builder.module
    kept = cgutils.add_global_variable(module, c.pyapi.pyobj, f"string_{text}")
    kept.initializer, kept.linkage = c.pyapi.pyobj(None), "internal"
    with cgutils.if_unlikely(c.builder, cgutils.is_null(c.builder, c.builder.load(kept))):
        kind = ir.FunctionType(c.pyapi.pyobj, [c.pyapi.cstring])
        intern = cgutils.get_or_insert_function(module, kind, "PyUnicode_InternFromString")
        c.builder.store(c.builder.call(intern, [c.context.insert_const_string(module, text)]), kept)
    return c.builder.load(kept)


def _type_read(context: Any) -> Any:
    return lambda pinned, index: pinned.item if isinstance(pinned, _PinnedType) else None


def _type_write(context: Any) -> Any:
    return lambda pinned, index, item: numba.none if isinstance(pinned, _PinnedType) else None


def _item_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    item = context.get_value_type(signature.args[0].item)
    return builder.gep(builder.bitcast(args[0], item.as_pointer()), [args[1]])


def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_item_pointer(context, builder, signature, args))


def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _item_pointer(context, builder, signature, args))
    return context.get_dummy_value()


extending.register_model(_PinnedType)(extending.models.OpaqueModel)
extending.typeof_impl.register(Pinned)(_type_of)
extending.unbox(_PinnedType)(_unbox)
extending.type_callable(operator.getitem)(_type_read)
extending.type_callable(operator.setitem)(_type_write)
extending.lower_builtin(operator.getitem, _PinnedType, numba.types.Integer)(_read)
extending.lower_builtin(operator.setitem, _PinnedType, numba.types.Integer, numba.types.Any)(_write)
