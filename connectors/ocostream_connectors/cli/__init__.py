"""The `ocostream` command."""

import sys
from collections.abc import Sequence

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    try:  # the imports are inside, since any of them may meet a broken dependency
        from ocostream.dependencies import naming_dependencies

        with naming_dependencies():
            from ocostream_connectors.cli.app import run

            run(arguments)
    except ImportError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
