"""A state as bytes: format version 1, as docs/checkpoints.md specifies it."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ocostream.checkpoint.lazy import Lazy
from ocostream.errors import CheckpointError

if TYPE_CHECKING:
    from ocostream.core.state import State

FORMAT_VERSION = 1

_MAGIC = b"\x89OCO\r\n\x1a\n"
_HEADER = struct.Struct("<8sIQ")  # magic, version, length of the body
_CHECKSUM = struct.Struct("<I")
_ARRAY_EXTENSION = 1
_DTYPES = frozenset(["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])

HEADER_SIZE = _HEADER.size


def encode(state: State) -> bytes:
    """Return `state` as checksummed bytes. Equal states give equal bytes."""
    return b"".join(encode_pieces(state))


def encode_pieces(state: State) -> tuple[bytes, bytes, bytes]:
    """Return the header, the body and the checksum."""
    body = msgspec.msgpack.encode(state, enc_hook=_pack)
    header = _HEADER.pack(_MAGIC, FORMAT_VERSION, len(body))
    return header, body, _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(header)))


def decode(data: bytes) -> State:
    """Return the state in `data`, in time and memory proportional to its length."""
    check_header(data, len(data))
    covered = memoryview(data)[: -_CHECKSUM.size]
    if (zlib.crc32(covered),) != _CHECKSUM.unpack_from(data, len(covered)):
        raise CheckpointError("the checkpoint is damaged: its checksum does not match")
    try:
        state: State = _DECODER.decode(covered[_HEADER.size :])
    except (ValueError, TypeError, OverflowError, RecursionError, struct.error) as error:
        raise CheckpointError(f"the checkpoint is malformed: {error}") from error
    return state


def check_header(start: bytes, size: int) -> None:
    """Refuse `size` bytes that begin with `start`, unless they may be a whole checkpoint."""
    if not _MAGIC.startswith(start[: len(_MAGIC)]):
        raise CheckpointError("this is not an ocostream checkpoint")
    if len(start) < _HEADER.size:
        raise CheckpointError(f"the checkpoint is truncated: it has only {size} bytes")
    _, version, body_size = _HEADER.unpack_from(start)
    if version > FORMAT_VERSION:
        raise CheckpointError(
            f"the checkpoint has format version {version}, newer than the {FORMAT_VERSION} "
            "that this release reads; upgrade ocostream"
        )
    if version < 1:
        raise CheckpointError("the checkpoint is damaged: it has no format version")
    expected = _HEADER.size + body_size + _CHECKSUM.size
    if size != expected:
        fault = "truncated" if size < expected else "damaged"
        raise CheckpointError(f"the checkpoint is {fault}: it has {size} bytes, not {expected}")


@contextmanager
def refusing_inconsistency() -> Iterator[None]:
    """Guard code that rebuilds objects from a state, which may be intact and yet make no sense."""
    try:
        yield
    except CheckpointError:
        raise
    except KeyError as error:
        raise CheckpointError(f"the stored state is inconsistent: {error} is missing") from error
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise CheckpointError(f"the stored state is inconsistent: {error}") from error


def _pack(value: object) -> object:
    if isinstance(value, Lazy):
        return {name: partial(value.__getitem__, name) for name in value}
    if isinstance(value, partial):
        return value()
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.str[1:] not in _DTYPES:
        raise TypeError(f"a checkpoint cannot hold {value!r}")
    dtype = value.dtype.str[1:]
    layout = struct.pack(f"<2sB{value.ndim}Q", dtype.encode(), value.ndim, *value.shape)
    elements = value.astype(f"<{dtype}", copy=False).tobytes()
    return msgspec.msgpack.Ext(_ARRAY_EXTENSION, layout + elements)


def _unpack_array(extension: int, data: memoryview) -> object:
    dtype = bytes(data[:2]).decode()
    if extension != _ARRAY_EXTENSION or dtype not in _DTYPES:
        raise ValueError("it holds a value of an unknown type")
    (ndim,) = struct.unpack_from("B", data, 2)
    shape = struct.unpack_from(f"<{ndim}Q", data, 3)
    # The copy is aligned, writable and in the machine's byte order, as compiled code needs.
    return np.frombuffer(data[3 + 8 * ndim :], f"<{dtype}").reshape(shape).astype(dtype)


_DECODER = msgspec.msgpack.Decoder(dict[str, Any], ext_hook=_unpack_array)
