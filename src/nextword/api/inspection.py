"""What can be done with a model without running it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nextword.api.extras import require
from nextword.api.sources import Name, encode, open_source, tokenizer_of
from nextword.api.tokenizers import lone_tokenizer
from nextword.backends.table import Table
from nextword.checkpoint import Checkpoint
from nextword.checkpoint.files import as_path
from nextword.errors import NextwordError
from nextword.recipes import preset
from nextword.spec import ModelSpec
lazy from nextword.checkpoint.gguf import export_gguf


@dataclass(frozen=True)
class Info:
    parameters: int
    breakdown: dict[str, int]
    architecture: dict[str, Any]


@dataclass(frozen=True)
class Tokenized:
    tokens: list[int]
    pieces: list[str]


def info(model: Name, *, revision: str | None = None) -> Info:
    """Count a model's or a training preset's parameters by part. No weights are downloaded."""
    if model in ("tiny", "small") and not Path(model).exists():  # the other presets are models' names too
        recipe = preset(str(model))
        return _counted(recipe.spec(recipe.vocab_size))
    return info_of(open_source(model, revision))


def info_of(source: Checkpoint | Table) -> Info:
    if isinstance(source, Checkpoint):
        return _counted(source.spec)
    count = len(source.rows) * source.tokenizer.size
    sizes = {"family": "table", "vocabulary": source.tokenizer.size, "contexts": len(source.rows)}
    return Info(count, {"probabilities": count}, sizes)


def _counted(spec: ModelSpec) -> Info:
    return Info(spec.parameters, spec.breakdown(), asdict(spec))


def tokenize(model: Name, text: str, *, special_tokens: bool = False, revision: str | None = None) -> Tokenized:
    """Split text as a model does, or a folder with only a tokenizer. No weights are downloaded."""
    tokenizer = (revision is None and lone_tokenizer(model)) or tokenizer_of(open_source(model, revision))
    tokens = encode(tokenizer, text, special_tokens)
    return Tokenized(tokens, tokenizer.pieces(tokens))


def export(model: Name, gguf: Name, *, dtype: str = "f16", revision: str | None = None) -> None:
    """Write a model as a GGUF file for llama.cpp, with weights in f32, f16 or q8_0."""
    require("Export", "gguf")
    source = open_source(model, revision)
    if isinstance(source, Table):
        raise NextwordError(f"{model} is a table model, which llama.cpp cannot run. Export a GPT-2 or Llama model.")
    export_gguf(source, as_path(gguf), dtype)
