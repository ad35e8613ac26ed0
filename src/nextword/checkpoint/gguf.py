"""Export to GGUF, the format that llama.cpp reads. It needs the `gguf` extra."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from nextword.checkpoint.files import replacing
from nextword.checkpoint.gguf_vocabulary import Vocabulary, read_vocabulary
from nextword.checkpoint.model import Checkpoint
from nextword.checkpoint.weights import Weights
from nextword.errors import NextwordError
from nextword.spec import ModelSpec

DTYPES = {"f32": "ALL_F32", "f16": "MOSTLY_F16", "q8_0": "MOSTLY_Q8_0"}  # and llama.cpp's name for such a file

_ACTIVATIONS = {"gpt2": "gelu_tanh", "llama": "silu"}  # fixed in llama.cpp's graph for each family
_NAMES = {
    "tokens": "token_embd",
    "positions": "position_embd",
    "attention_norm": "attn_norm",
    "qkv": "attn_qkv",
    "out": "attn_output",
    "feed_forward_norm": "ffn_norm",
    "up": "ffn_up",
    "down": "ffn_down",
    "final_norm": "output_norm",
    "head": "output",
}


def export_gguf(checkpoint: Checkpoint, path: str | os.PathLike[str], dtype: str = "f16") -> None:
    """Write a new file at `path`, whole or not at all. Matrices are stored as `dtype`: f32, f16 or q8_0."""
    path, spec = Path(path), checkpoint.spec
    if dtype not in DTYPES:
        raise NextwordError(f"Unknown GGUF type {dtype!r}. Use one of {', '.join(DTYPES)}.")
    if spec.family not in _ACTIVATIONS:
        raise NextwordError(f"llama.cpp does not run {checkpoint.name}, a GPT-1 model. Export a GPT-2 or Llama model.")
    if spec.activation != _ACTIVATIONS[spec.family]:
        raise NextwordError(
            f"{checkpoint.name} uses the {spec.activation} activation, but llama.cpp runs every {spec.family} model "
            f"with {_ACTIVATIONS[spec.family]}. Run it with nextword instead."
        )
    _refuse_existing(path)
    vocabulary = read_vocabulary(checkpoint)
    with replacing(path, _publish) as draft, closing(gguf.GGUFWriter(draft, spec.family)) as writer:
        writer.add_name(Path(checkpoint.name).name or spec.family)
        writer.add_file_type(gguf.LlamaFileType[DTYPES[dtype]])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        _add_sizes(writer, spec)
        _add_vocabulary(writer, vocabulary)
        for name, values in _tensors(checkpoint.weights()):
            _add_tensor(writer, name, values, dtype)
        _write(writer)


def _write(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.flush()
    for file in writer.fout or ():
        if os.fstat(file.fileno()).st_size < file.tell():  # NumPy's `tofile` is silent if its last bytes find no room
            raise OSError("its end was cut off")


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise NextwordError(f"{path} exists already. Delete it, or choose another name.")


def _publish(draft: Path, path: Path) -> None:
    try:
        path.hardlink_to(draft)  # unlike a rename, this fails if the file has appeared meanwhile
    except OSError:
        _refuse_existing(path)
        draft.rename(path)  # a file system without hard links


def _add_sizes(writer: gguf.GGUFWriter, spec: ModelSpec) -> None:
    writer.add_context_length(spec.context)
    writer.add_embedding_length(spec.width)
    writer.add_block_count(spec.layers)
    writer.add_feed_forward_length(spec.feed_forward_width)
    writer.add_head_count(spec.heads)
    writer.add_head_count_kv(spec.kv_heads)
    writer.add_key_length(spec.head_width)
    writer.add_value_length(spec.head_width)
    (writer.add_layer_norm_rms_eps if spec.rms_norm else writer.add_layer_norm_eps)(spec.norm_epsilon)
    if spec.rotary_base is not None:
        writer.add_rope_freq_base(spec.rotary_base)
        writer.add_rope_dimension_count(spec.head_width)


def _add_vocabulary(writer: gguf.GGUFWriter, vocabulary: Vocabulary) -> None:
    writer.add_tokenizer_model("gpt2")  # llama.cpp's name for all byte-level BPE
    writer.add_tokenizer_pre(vocabulary.splitter)
    writer.add_token_list(vocabulary.pieces)
    writer.add_token_types([gguf.TokenType[kind] for kind in vocabulary.kinds])
    writer.add_token_merges(vocabulary.merges)
    writer.add_bos_token_id(vocabulary.start)
    writer.add_add_bos_token(vocabulary.adds_start)
    stop_slots = [writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id]
    for add, token in zip(stop_slots, vocabulary.stops, strict=False):
        add(token)
    if vocabulary.chat_template:
        writer.add_chat_template(vocabulary.chat_template)


def _tensors(weights: Weights) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Every tensor by llama.cpp's name. Its Llama has no stacked matrices."""
    spec = weights.spec
    for name in spec.shapes():
        *layer, part, kind = name.split(".")
        values = weights.tensor(name)
        pieces = {_NAMES[part]: values}
        if spec.family == "llama" and part == "qkv":
            q, k, v = np.split(values, np.cumsum([spec.heads, spec.kv_heads]) * spec.head_width)
            pieces = {"attn_q": _pair_up(q, spec.head_width), "attn_k": _pair_up(k, spec.head_width), "attn_v": v}
        elif spec.family == "llama" and part == "up":
            pieces = dict(zip(["ffn_gate", "ffn_up"], np.split(values, 2), strict=True))
        for theirs, piece in pieces.items():
            yield f"blk.{layer[0]}.{theirs}.{kind}" if layer else f"{theirs}.{kind}", piece


def _pair_up(values: NDArray[np.float32], head_width: int) -> NDArray[np.float32]:
    """We rotate output i of a head with output i + head_width / 2, and llama.cpp rotates neighbours."""
    order = np.arange(len(values)).reshape(-1, 2, head_width // 2).swapaxes(1, 2)
    return values[order.ravel()]


def _add_tensor(writer: gguf.GGUFWriter, name: str, values: NDArray[np.float32], dtype: str) -> None:
    if values.ndim == 1 or name == "position_embd.weight":
        dtype = "f32"  # as llama.cpp's own converter keeps them
    elif dtype == "q8_0" and values.shape[1] % 32:
        dtype = "f16"  # a row must be whole blocks of 32
    # Q8_0 stores a half-precision scale, the largest weight of a block over 127.
    limit = {"f32": np.inf, "f16": 65504, "q8_0": 127 * 65504}[dtype]
    if np.abs(values).max() > limit:
        raise NextwordError(f"{name} has values too large for {dtype}. Export as f32.")
    kind = gguf.GGMLQuantizationType[dtype.upper()]
    writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(values), kind), raw_dtype=kind)
