"""The stored format: versioned, checksummed, written atomically, and free of pickle."""

from ocostream.checkpoint.codec import FORMAT_VERSION, decode, encode, refusing_inconsistency
from ocostream.checkpoint.files import read, write
from ocostream.checkpoint.lazy import Lazy

__all__ = ["FORMAT_VERSION", "Lazy", "decode", "encode", "read", "refusing_inconsistency", "write"]
