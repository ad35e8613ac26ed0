"""Read a tokenizer from a folder in the Hugging Face layout."""

from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, decoders, models, pre_tokenizers, processors

from nextword.checkpoint.files import read_optional_json
from nextword.checkpoint.tokenizer_files import named_tokens, read_settings, spelling, tokenizer_faults
from nextword.errors import NextwordError
from nextword.spec import Family
from nextword.text.gpt1.tokenizer import END_OF_WORD, NEWLINE, Gpt1Tokenizer
from nextword.text.subword import SubwordTokenizer
from nextword.text.tokenizer import Tokenizer

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
)
_GPT2_START = "<|endoftext|>"


def load_tokenizer(folder: Path, family: Family) -> Tokenizer:
    """The tokenizer in tokenizer.json or, for GPT-1 and GPT-2, in the older vocab.json and merges.txt."""
    settings = read_settings(folder)
    has_parts = family != "llama" and (folder / "vocab.json").exists() and (folder / "merges.txt").exists()
    has_whole = (folder / "tokenizer.json").exists()
    if not (has_whole or has_parts):
        wanted = "tokenizer.json" if family == "llama" else "tokenizer.json (or vocab.json with merges.txt)"
        raise NextwordError(
            f"{folder} has no {wanted}. Copy it from the model that this one was made from, or write it with "
            "transformers: AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)."
        )
    with tokenizer_faults(f"The tokenizer in {folder}"):
        if has_whole:
            backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        else:
            backend = assemble(folder, family, settings)
        backend.no_truncation()
        backend.no_padding()
        # The vocabulary decides, since a model of any family can be trained with another's tokenizer.
        marks_word_ends = getattr(backend.model, "end_of_word_suffix", None) == END_OF_WORD
        if marks_word_ends and (family == "gpt1" or backend.token_to_id(NEWLINE) is not None):
            return Gpt1Tokenizer(backend)
        return SubwordTokenizer(backend, backend.token_to_id(_start_spelling(family, settings)))


def assemble(folder: Path, family: Family, settings: dict[str, Any]) -> tokenizers.Tokenizer:
    """What tokenizer.json would hold, from the files that came before it."""
    vocabulary, merges = models.BPE.read_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
    if _merges_end_early(vocabulary, merges):
        raise ValueError("merges.txt ends before vocab.json does")
    if family == "gpt1":
        model = models.BPE(vocabulary, merges, unk_token="<unk>", end_of_word_suffix=END_OF_WORD)
        backend = tokenizers.Tokenizer(model)
    else:
        backend = tokenizers.Tokenizer(models.BPE(vocabulary, merges))
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=bool(settings.get("add_prefix_space")))
        backend.decoder = decoders.ByteLevel()

    backend.add_tokens(_added_tokens(folder, settings, vocabulary))
    if settings.get("add_bos_token"):
        start = _start_spelling(family, settings)
        backend.post_processor = processors.TemplateProcessing(
            single=[start, "$A"], special_tokens=[(start, backend.token_to_id(start))]
        )
    return backend


def _added_tokens(folder: Path, settings: dict[str, Any], vocabulary: dict[str, int]) -> list[AddedToken]:
    """In the order of their ids. As in transformers, one that no setting calls special is matched in any text."""
    built_in = [piece for piece in ("<unk>", _GPT2_START) if piece in vocabulary]
    listed = [*(settings.get("additional_special_tokens") or ()), *(settings.get("extra_special_tokens") or ())]
    special = {*built_in, *named_tokens(settings).values(), *map(spelling, listed)}
    entries = {token: {"content": piece} for piece, token in read_optional_json(folder / "added_tokens.json").items()}
    entries |= {int(token): entry for token, entry in settings.get("added_tokens_decoder", {}).items()}
    return [AddedToken(piece, special=True) for piece in built_in] + [
        AddedToken(
            entry["content"],
            special=entry.get("special") or entry["content"] in special,
            **{flag: bool(entry.get(flag)) for flag in ("lstrip", "rstrip", "single_word")},
        )
        for _, entry in sorted(entries.items())
    ]


def _merges_end_early(vocabulary: dict[str, int], merges: list[tuple[str, str]]) -> bool:
    """A cut-off merges.txt still parses. It shows in later tokens that join two others but have no merge."""
    last_made = max((vocabulary.get(left + right, -1) for left, right in merges), default=-1)
    later = (piece for piece, token in vocabulary.items() if token > last_made)
    return any(piece[:i] in vocabulary and piece[i:] in vocabulary for piece in later for i in range(1, len(piece)))


def _start_spelling(family: Family, settings: dict[str, Any]) -> str:
    return spelling(settings.get("bos_token")) or (_GPT2_START if family != "llama" else "")
