"""The tokenizer of a run: trained on the corpus, or taken from a folder or a model."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextword.checkpoint import Checkpoint, open_checkpoint
from nextword.checkpoint.files import as_path, read_json, read_optional_json, write_json
from nextword.checkpoint.tokenizer_files import read_settings
from nextword.errors import NextwordError
from nextword.recipes import Recipe
from nextword.spec import Family
from nextword.text import Tokenizer, load_tokenizer
from nextword.text.corpus import Corpus
from nextword.text.gpt1.tokenizer import NEWLINE, Gpt1Tokenizer
from nextword.text.loading import TOKENIZER_FILES, assemble
from nextword.text.training import character_tokenizer, train_tokenizer
from nextword.train.objective import Window

_TEMPLATE = "chat_template.jinja"
_NO_CHARACTER = "\U0010ffff"  # Unicode promises never to assign it
_SPACE = "Ġ"  # as a byte-level vocabulary writes it
_SAMPLED_TOKENS = 2**14


class Vocabulary(NamedTuple):
    size: int
    start_token: int | None
    stop_tokens: frozenset[int]


def tokenizer_folder(name: str) -> Path:
    """Any of a tokenizer's files stands for its folder."""
    path = as_path(name)
    return path.parent if path.name in TOKENIZER_FILES and path.is_file() else path


def new_vocabulary(tokenizer: str | None, corpus: Corpus, recipe: Recipe, folder: Path) -> Vocabulary:
    """Put the tokenizer's files in `folder`, which is empty."""
    if tokenizer is None:
        train_tokenizer(corpus, folder, recipe.vocab_size)
    elif tokenizer == "char":
        character_tokenizer(corpus, folder)
    elif family := _lone_family(source := tokenizer_folder(tokenizer)):
        _copy(source, folder, family)
    else:
        try:
            checkpoint = open_checkpoint(source if (source / "config.json").is_file() else tokenizer)
        except NextwordError as error:
            kinds = "char, a folder with tokenizer.json or with vocab.json and merges.txt, or a model"
            raise NextwordError(f"--tokenizer takes {kinds}. {error}") from None
        return model_vocabulary(checkpoint, folder)
    loaded = load_tokenizer(folder, recipe.family)
    return Vocabulary(loaded.size, loaded.start_token, frozenset({loaded.start_token} - {None}))  # type: ignore[arg-type]


def model_vocabulary(checkpoint: Checkpoint, folder: Path) -> Vocabulary:
    checkpoint.source.optional(_TEMPLATE)
    tokenizer = _copy(checkpoint.tokenizer_folder(), folder, checkpoint.spec.family)
    start = tokenizer.start_token if checkpoint.start_token is None else checkpoint.start_token
    size = max(checkpoint.spec.vocabulary, tokenizer.size)  # tokens may have been added with no rows for them
    return Vocabulary(size, start, checkpoint.stop_tokens)


def unknown_token(tokenizer: Tokenizer) -> int | None:
    """What stands for a character that the tokenizer lacks. None if it can spell any."""
    [ids] = tokenizer.encode_bare([_NO_CHARACTER])
    return ids[-1] if ids and _NO_CHARACTER not in tokenizer.decode(ids) else None


def check_known(tokenizer: Tokenizer, tokens: Window | Sequence[int], name: str) -> None:
    """A model would learn only to say "unknown", and its loss would look excellent."""
    sample = np.asarray(tokens[:: len(tokens) // _SAMPLED_TOKENS + 1])
    if (unknown := unknown_token(tokenizer)) is not None and 2 * (count := np.sum(sample == unknown)) > len(sample):
        raise NextwordError(
            f"About {count / len(sample):.0%} of {name} is unknown to the tokenizer, which lacks its characters. "
            "Use a tokenizer or a model that was made for such text, or a byte-level one such as gpt2."
        )


def _lone_family(source: Path) -> Family | None:
    """The family whose rules read a folder that has a tokenizer and no model; None for anything else."""
    if (source / "config.json").exists():
        return None
    if (source / "tokenizer.json").is_file():
        return "gpt2"
    if not (source / "vocab.json").is_file():
        return None
    vocabulary = read_json(source / "vocab.json")
    if NEWLINE not in vocabulary and _SPACE not in vocabulary:
        raise NextwordError(f"The vocab.json in {source} is neither byte-level nor GPT-1's. Add its tokenizer.json.")
    return "gpt1" if NEWLINE in vocabulary else "gpt2"


def _copy(source: Path, folder: Path, family: Family) -> Tokenizer:
    """Copy a tokenizer so that it reads the same beside a model of any family."""
    tokenizer = load_tokenizer(source, family)
    for name in (*TOKENIZER_FILES, _TEMPLATE):
        if (source / name).is_file():
            shutil.copyfile(source / name, folder / name)
    settings = read_optional_json(folder / "tokenizer_config.json")
    is_gpt1 = isinstance(tokenizer, Gpt1Tokenizer)
    # Any other class, or none, makes transformers put its own rules in place of those in tokenizer.json.
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    settings.pop("auto_map", None)
    if not (folder / "tokenizer.json").exists():
        whole = assemble(source, family, read_settings(source)).to_str(pretty=True)  # `save` raises a bare Exception
        (folder / "tokenizer.json").write_bytes(whole.encode())
        if is_gpt1:  # its rules are in no file
            settings["tokenizer_class"] = "OpenAIGPTTokenizer"
    if not is_gpt1 and tokenizer.start_token is not None:
        settings = dict.fromkeys(["bos_token", "eos_token"], *tokenizer.pieces([tokenizer.start_token])) | settings
    if not settings.get("chat_template") and not (folder / _TEMPLATE).exists():
        settings["split_special_tokens"] = True  # as here; but transformers would split a template's markers too
    write_json(folder / "tokenizer_config.json", settings)
    return tokenizer
