"""`nextword cache`."""

from dataclasses import asdict
from typing import Annotated

from nextword import store
from nextword.cli import options
from nextword.cli.output import note, write_json, write_table


def cache(
    clear: Annotated[bool, options.switch(None, "--clear", "Remove them. They are rebuilt when needed.")] = False,
    json: options.Json = False,
) -> None:
    """List the compiled kernels, packed weights and tokenized corpora that are kept on disk.

    Example:
      nextword cache --clear
    """
    entries = store.clear() if clear else list(store.listing())
    if json:
        for entry in entries:
            write_json(asdict(entry) | {"path": str(entry.path)})
    elif entries:
        write_table(["kind", "MB", "built for"], [(e.kind, f"{e.bytes / 1e6:,.1f}", e.label) for e in entries], "<><")
    total = f"{sum(entry.bytes for entry in entries) / 1e6:,.1f} MB" if entries else "Nothing"
    note(f"{total} {'removed from' if clear else 'kept in'} {store.folder()}")
