"""The `nextword` command: a thin layer over the Python API."""

from collections.abc import Sequence

lazy from nextword.cli.app import run


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    try:
        return run(arguments)
    except KeyboardInterrupt:  # before Typer is there to catch it
        return 130
