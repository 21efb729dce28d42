"""The advice that this package also exports, for programs that hold a `Reader`."""

from ocostream_connectors.advice.guesses import Guess, guess_kind, guess_roles
from ocostream_connectors.advice.notes import column_notes

__all__ = ["Guess", "column_notes", "guess_kind", "guess_roles"]
