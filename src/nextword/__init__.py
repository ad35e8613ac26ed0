"""GPT language models in one small package. Start with `nextword.load("gpt2")`."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nextword.public import *  # noqa: F403
else:

    def _public() -> dict[str, object]:
        return {name: value for name, value in vars(import_module("nextword.public")).items() if name[0] != "_"}

    def __getattr__(name: str) -> object:
        """Nothing is imported before it is used, so that the command is ready for Ctrl-C from its start."""
        if name == "__all__":
            return sorted(_public())
        # `from nextword import store` asks here first, and tools ask for private names.
        if name.isidentifier() and name[0] != "_" and not find_spec(f"nextword.{name}") and name in _public():
            return _public()[name]
        raise AttributeError(f"module 'nextword' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *_public()]
