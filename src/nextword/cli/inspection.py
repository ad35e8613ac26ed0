"""`nextword info`, `tokenize` and `export`: the commands that run no model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from nextword.api import inspection
from nextword.checkpoint.files import as_path
from nextword.cli import options
from nextword.cli.options import option
from nextword.cli.output import note, quoted, write, write_json, write_table


def info(name: options.ModelArgument, json: options.Json = False, revision: options.Revision = None) -> None:
    """Count a model's parameters by part, without downloading its weights.

    Example:
      nextword info gpt1
    """
    found = inspection.info(name, revision=revision)
    if json:
        write_json(asdict(found))
        return
    counts = found.breakdown | {"total": found.parameters}
    parts = [(part, f"{count:,}", f"{count / max(found.parameters, 1):.1%}") for part, count in counts.items()]
    write_table(["part", "parameters", "share"], parts, "<>>")
    write("")
    write_table(["architecture", ""], [(key, str(value)) for key, value in found.architecture.items()], "<<")


def tokenize(
    name: options.ModelArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The text to split.")],
    special_tokens: options.SpecialTokens = False,
    json: options.Json = False,
    revision: options.Revision = None,
) -> None:
    """Split a text into a model's tokens.

    Example:
      nextword tokenize gpt2 "Tokenization isn't magic."
    """
    found = inspection.tokenize(name, text, special_tokens=special_tokens, revision=revision)
    if json:
        write_json(asdict(found))
        return
    for token, piece in zip(found.tokens, found.pieces, strict=True):
        write(f"{token:6}  {quoted(piece)}")


def export(
    name: options.ModelArgument,
    gguf: Annotated[Path, option(None, "FILE", "The file to write. It must not exist.")],
    dtype: Annotated[Literal["f32", "f16", "q8_0"], option(None, "TYPE", "f32, f16 or q8_0.")] = "f16",
    json: options.Json = False,
    revision: options.Revision = None,
) -> None:
    """Write a model as a GGUF file for llama.cpp.

    Example:
      nextword export gpt2 --gguf gpt2.gguf --dtype q8_0
    """
    inspection.export(name, gguf, dtype=dtype, revision=revision)
    size = as_path(gguf).stat().st_size
    if json:
        write_json({"path": str(gguf), "dtype": dtype, "bytes": size})
    else:
        note(f"Wrote {gguf} ({size / 1e6:,.1f} MB).")
