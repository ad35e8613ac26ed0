"""The data that Python and the kernels share.

A record is a dataclass in Python and a C struct of 8-byte fields in a kernel. An array field is a NumPy array in
Python and a bare pointer in a kernel, so `backend.py` checks every size and index before a call.
"""

from array import array
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated, Any

import numpy as np

Floats = Annotated[Any, "float32"]  # 32-bit words: a float, two 16-bit integers or four 8-bit ones
Ints = Annotated[Any, "int64"]

GROUP = 64  # inputs that share a scale, and keys that attention takes at once
RUNS = 2  # in a group: see `packing.py`
INTEGER_BITS = range(4, 14)  # past 13 bits, rounding the inputs costs more than rounding the weights
# The Euclidean lengths of a group of 16-bit integers. By the Cauchy-Schwarz inequality no sum then passes 2^31.
WEIGHT_LENGTH, INPUT_LENGTH, HEAD_LENGTH = 2.0**17, 16376.0, 32760.0
ATTENTION_LENGTH = 8188.0  # of the weights on GROUP values, each of which may be HEAD_LENGTH
FLOAT_BITS = 32
ROW_BLOCK = 76  # rows in one task of a matrix product: a first tile of four, and twelve of six
REACH = 2048  # words: what memory delivers in about twice the time that one read takes
SLOT_BLOCK = 64  # cache slots that lie together, so that memory is touched only as slots are used
ACTIVATIONS = ("gelu_tanh", "silu", "relu")


def padded(count: int) -> int:
    return (count + GROUP - 1) // GROUP * GROUP


def unit_of(bits: int, has_dot8: bool) -> int:
    """The bits of the numbers that are multiplied, for weights that are stored in `bits`."""
    return FLOAT_BITS if bits == FLOAT_BITS else 8 if has_dot8 and bits <= 8 else 16


def group_words(unit: int) -> int:
    """The words of an encoded group: its numbers, a scale if they are integers, and a correction if they are bytes."""
    return GROUP * unit // 32 + (unit <= 16) + (unit == 8)


class Record:
    @cached_property
    def address(self) -> int:
        self._struct = array("q", list(map(self._word, list(vars(self).values()))))
        return self._struct.buffer_info()[0]

    def _word(self, field: Any) -> int:
        if type(field) is int:
            return field
        if isinstance(field, np.ndarray):
            return int(field.ctypes.data)
        if isinstance(field, Record):
            return field.address
        if isinstance(field, list):
            self._list = np.array([record.address for record in field], np.int64)
            return self._word(self._list)
        if isinstance(field, float):
            return int(np.float64(field).view(np.int64))
        return int(field)


@dataclass
class Matrix(Record):
    """y = W H ((x - centre) * gain) + bias. `packing.py` describes W, and the rotation H, which floats do without."""

    outputs: int
    inputs: int
    bits: int
    weights: Floats
    bias: Floats  # [padded outputs]
    centre: Floats  # [padded inputs]
    gain: Floats  # [padded inputs]
    moments: Floats  # [2, padded inputs]: while calibrating, the sums of x and of its square


@dataclass
class Norm(Record):
    weight: Floats  # [padded width]
    bias: Floats


@dataclass
class Layer(Record):
    attention_norm: Norm
    qkv: Matrix
    out: Matrix
    feed_forward_norm: Norm
    up: Matrix
    down: Matrix


@dataclass
class Network(Record):
    """A `ModelSpec` and its weights."""

    width: int
    depth: int
    heads: int
    kv_heads: int
    head_width: int
    activation: int  # an index into ACTIVATIONS
    gated: int
    post_norm: int
    rms_norm: int
    norm_epsilon: float
    rotary: int
    unit: int  # the bits of keys and values: floats, or 16-bit integers
    layers: list[Layer]
    final_norm: Norm
    head: Matrix
    mean_row: Floats  # [padded width]: what all rows of the head have in common, and is kept out of it
    reach: Ints  # [1]: how many words ahead of its reading a pass gives hints; 0 for none. See `hints.py`

    @property
    def matrices(self) -> list[Matrix]:
        """In the order of a pass."""
        return [*(each for layer in self.layers for each in (layer.qkv, layer.out, layer.up, layer.down)), self.head]

    @property
    def weight_bytes(self) -> int:
        return sum(matrix.weights.nbytes for matrix in self.matrices)


@dataclass
class Workspace(Record):
    """Memory that outlives a pass. Each row of a buffer is padded to whole groups."""

    cache: Floats  # [slots / SLOT_BLOCK, layers, kv_heads, SLOT_BLOCK, groups, key and value, group words]
    hidden: Floats  # [rows, width]: the residual stream, which starts as the embeddings
    normed: Floats  # [rows, width]
    qkv: Floats  # [rows, (heads + 2 * kv_heads) * head_width]
    mixed: Floats  # [rows, heads * head_width]
    encoded: Floats  # [groups, rows, group words]: the input of the matrix product under way
    activated: Floats  # the same, for the feed-forward network's second
    scratch: Floats  # [threads, scratch_words]
    scratch_words: int
    calibrating: Ints  # [1]: whether each matrix gathers the moments of its inputs


@dataclass
class Block(Record):
    """A run of rows of one sequence, which attention takes together. Python writes its fields as plain numbers."""

    first: int  # its first row
    rows: int
    position: int  # of its first row
    table: int  # where the sequence starts in `Pass.tables`
    has_outputs: int


BLOCK_FIELDS = len(fields(Block))


@dataclass
class Pass(Record):
    """One flat batch: the new tokens of several sequences, one row each, with no padding."""

    network: Network
    space: Workspace
    rows: int
    tables: Ints  # for each sequence, the cache slot of each of its positions
    rotations: Floats  # [rows, head_width]: cosines, then sines
    block_count: int
    blocks: Ints  # [block_count, the fields of a `Block`]
    outputs: int
    output_rows: Ints  # [outputs]: their last hidden states are left in `space.normed`
    scored: int  # this many of them, the first, go through the head
    logits: Floats  # [scored, padded vocabulary]
    normalizers: Floats  # [scored, 2]: the log of the sum of exp(logits), in two terms for precision
    teams: Floats  # [scored, SUMMARY, TEAMS], as in `Scores`
    ranked: int
    best: Ints  # [scored, ranked]: the tokens with the highest logits, in order
    watched: int  # the keys, in whole groups, whose products with each query are to be kept
    products: Floats  # [rows, layers, heads, watched]


# Indices into `Worker.shared`, two cache lines apart so that spinning on one does not slow another.
CLAIMED, FINISHED, POSTED, GENERATION, HELPING = range(0, 80, 16)
SHARED_WORDS = 80


@dataclass
class Worker(Record):
    """One thread's view of its team."""

    shared: Ints
    index: int
    threads: int
    relax: int  # the address of the system's call to give up the core
    own: Ints  # [2]: the tasks in all earlier phases of this pass, and whether one is in hand
