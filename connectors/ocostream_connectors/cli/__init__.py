"""The `ocostream` command."""

from ocostream_connectors.cli.app import main

__all__ = ["main"]
