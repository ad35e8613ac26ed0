"""The files that go with a tokenizer, read in transformers' order of precedence."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nextword.checkpoint.files import read_optional_json
from nextword.checkpoint.source import Source
from nextword.errors import NextwordError


def read_settings(folder: Path) -> dict[str, Any]:
    """tokenizer_config.json. If it is too old to list the added tokens, special_tokens_map.json overrides it."""
    settings = read_optional_json(folder / "tokenizer_config.json")
    if "added_tokens_decoder" in settings:
        return settings
    return settings | read_optional_json(folder / "special_tokens_map.json")


def spelling(entry: object) -> str | None:
    """The settings give a token as its text, or as an object with that `content`."""
    content = entry.get("content") if isinstance(entry, dict) else entry
    return content if isinstance(content, str) else None


def named_tokens(settings: Mapping[str, Any]) -> dict[str, str]:
    """The spellings of bos_token, eos_token and their like."""
    spellings = {name: spelling(entry) for name, entry in settings.items() if name.endswith("_token")}
    return {name: text for name, text in spellings.items() if text is not None}


def read_chat_template(source: Source) -> str | None:
    """chat_template.jinja, or else the only or the default template in the settings."""
    if file := source.optional("chat_template.jinja"):
        with tokenizer_faults(str(file)):
            return file.read_text(encoding="utf-8-sig") or None
    template = read_settings(source.folder).get("chat_template")
    if isinstance(template, list):
        named = (entry for entry in template if isinstance(entry, dict) and entry.get("name") == "default")
        template = next(named, {}).get("template")
    return template if template and isinstance(template, str) else None


@contextmanager
def tokenizer_faults(what: str = "The model's tokenizer") -> Iterator[None]:
    """The tokenizers library raises a bare Exception or panics, and finds some faults only when a text meets them."""
    try:
        yield
    except NextwordError, MemoryError:
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":  # which cannot be imported
            raise
        raise NextwordError(
            f"{what} is damaged or unreadable ({error}). Download or copy the model's files again."
        ) from error
