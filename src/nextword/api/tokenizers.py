"""Train a tokenizer on a user's files."""

import os
from collections.abc import Sequence
from pathlib import Path

from nextword.api.sources import Name, is_list
from nextword.checkpoint.files import as_path
from nextword.errors import NextwordError
from nextword.text.loading import TOKENIZER_FILES, load_tokenizer
from nextword.text.tokenizer import Tokenizer
lazy from nextword.text import training
lazy from nextword.text.corpus import Corpus, open_corpus

Files = Name | Sequence[Name]

VOCAB_SIZE = 8192


def train_tokenizer(files: Files, out: Name, *, vocab_size: int = VOCAB_SIZE, encoding: str | None = None) -> int:
    """Train byte-level BPE on files and folders, and save it in the folder `out`.

    Returns the size of the vocabulary, which is under `vocab_size` if the text runs out of pairs to merge.
    """
    training.check_vocab_size(vocab_size)
    folder = as_path(out)
    for name in (*TOKENIZER_FILES, "config.json"):
        if os.path.lexists(folder / name):
            raise NextwordError(f"{folder} has a {name} already. Name a folder that holds no tokenizer or model.")
    corpus = read_corpus(files, encoding, exclude=folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)  # now, so that a bad path does not waste the training
        training.train_tokenizer(corpus, folder, int(vocab_size))
    except OSError as error:
        raise NextwordError(f"Cannot write to {folder} ({error.strerror}). Name another folder.") from None
    return load_tokenizer(folder, "gpt2").size


def lone_tokenizer(name: object) -> Tokenizer | None:
    """The tokenizer in a folder that has one and no model, such as `train_tokenizer` writes."""
    if not isinstance(name, str | os.PathLike) or name == "":
        return None
    folder = as_path(name)
    is_lone = os.path.lexists(folder / "tokenizer.json") and not os.path.lexists(folder / "config.json")
    return load_tokenizer(folder, "gpt2") if is_lone else None


def read_corpus(files: Files, encoding: str | None, exclude: Path | None = None) -> Corpus:
    """The corpus in one path or a list of them."""
    return open_corpus(as_paths(files), encoding, exclude)


def as_paths(files: Files) -> list[Path]:
    return [as_path(file) for file in (files if is_list(files) else [files])]
