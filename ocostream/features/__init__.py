"""Raw values to rows: stable keys for names, then slots and scales for a model."""

from ocostream.features.encoding import encode
from ocostream.features.keys import Category, is_category
from ocostream.features.lexicon import Lexicon
from ocostream.features.raw import Encoded, RawRow, RawRows, concat_rows, take_rows

__all__ = [
    "Category",
    "Encoded",
    "Lexicon",
    "RawRow",
    "RawRows",
    "concat_rows",
    "encode",
    "is_category",
    "take_rows",
]
