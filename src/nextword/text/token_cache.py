"""A corpus as one array of tokens, made once and then mapped from the store."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextword import store
from nextword.progress import meter
from nextword.spec import Family
from nextword.text.corpus import Corpus
from nextword.text.cutting import encode_documents
from nextword.text.loading import TOKENIZER_FILES, load_tokenizer

RULES = 3  # raise it when the same files come to give other tokens


def tokenize_corpus(corpus: Corpus, tokenizer_folder: Path, family: Family, boundary: int | None) -> NDArray[Any]:
    """[tokens], read-only: each document as if it were encoded whole, with `boundary` between one and the next."""
    tokenizer = load_tokenizer(tokenizer_folder, family)
    dtype = np.uint16 if max(tokenizer.size - 1, boundary or 0) < 2**16 else np.uint32

    def build() -> Iterator[NDArray[Any]]:
        with meter(f"Tokenizing {corpus.name} ({corpus.bytes / 1e6:,.1f} MB)", corpus.bytes) as advance:
            for piece, ids in encode_documents(tokenizer, corpus.documents()):
                divides = boundary is not None and piece.starts and piece.document > 0
                yield np.array([boundary, *ids] if divides else ids, dtype)
                advance(len(piece.text.encode()))
            corpus.check_unchanged()  # or these tokens would be kept under the fingerprint of other text

    # The text is the version and not the subject, so that the tokens of an edited file replace the old ones.
    files = [tokenizer_folder / name for name in TOKENIZER_FILES]
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None for path in files]
    subject = store.digest(corpus.files[0].path.resolve(), contents, family, boundary)
    label = f"{corpus.name}, with a vocabulary of {tokenizer.size:,}"
    return store.fetch_mapped(store.Entry("tokens", label, subject, f"{RULES}-{corpus.fingerprint}"), dtype, build)
