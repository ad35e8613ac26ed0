"""Progress lines on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress
lazy from rich.text import Text


@contextmanager
def working(message: str) -> Iterator[None]:
    """Show a spinner in a terminal, and one plain line anywhere else."""
    if sys.stderr.isatty():
        with Console(stderr=True).status(Text(message)):
            yield
    else:
        print(f"{message} ...", file=sys.stderr, flush=True)
        yield


@contextmanager
def meter(message: str, total: int) -> Iterator[Callable[[int], None]]:
    """A function to call with each amount done. A terminal shows a bar, and anything else gets one plain line."""
    if not sys.stderr.isatty():
        with working(message):
            yield lambda amount: None
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield partial(bar.advance, bar.add_task(escape(message), total=total))
