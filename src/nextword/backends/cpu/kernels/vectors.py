"""Vector primitives. They emit generic LLVM vector code, which LLVM splits into the registers of any CPU."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from nextword.backends.cpu.kernels.language import (
    F32,
    I16,
    I32,
    I64,
    ISA,
    LANES,
    VECTOR,
    Builder,
    Vec,
    Vecs,
    inlined,
    primitive,
    shuffle,
)
from nextword.backends.cpu.records import GROUP, Floats, Ints

TILE_ROWS = 6
LINE_WORDS = 16  # in a cache line
LINES = LANES // LINE_WORDS  # in a vector
SQUARE = ISA.register_lanes  # the side of a block that `transpose` turns
ROUNDER = 1.5 * 2**23  # adding it leaves a float's nearest integer in its low bits

WORDS, _SHORTS = ir.VectorType(I32, LANES), ir.VectorType(I16, LANES)


def call(builder: Builder, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def emit_load(builder: Builder, pointer: Any, kind: Any, offset: int = 0) -> Any:
    return builder.load(builder.gep(builder.bitcast(pointer, kind.as_pointer()), [I64(offset)]), align=4)


def emit_store(builder: Builder, pointer: Any, value: Any, offset: int = 0) -> None:
    builder.store(value, builder.gep(builder.bitcast(pointer, value.type.as_pointer()), [I64(offset)]), align=4)


def filled(kind: Any, value: int) -> Any:
    return kind([value] * kind.count)


def _arithmetic(instruction: str) -> Callable[[Builder, Vec, Vec], Vec]:
    def emit(builder: Builder, left: Vec, right: Vec) -> Vec:
        return getattr(builder, instruction)(left, right)

    return emit


for _operator, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    primitive(_arithmetic(_instruction), getattr(operator, _operator))


@primitive
def splat(builder: Builder, value: Vec) -> Vec:
    return value


@primitive
def load(builder: Builder, source: Floats) -> Vec:
    return emit_load(builder, source, VECTOR)


@primitive
def store(builder: Builder, target: Floats, value: Vec) -> None:
    emit_store(builder, target, value)


@primitive
def load_pairs(builder: Builder, first: Floats, second: Floats) -> Vec:
    """LANES 16-bit integers from each place, with one of each in a lane."""
    sides = emit_load(builder, first, _SHORTS), emit_load(builder, second, _SHORTS)
    pairs = shuffle(builder, *sides, [lane + side for lane in range(LANES) for side in (0, LANES)])
    return builder.bitcast(pairs, VECTOR)


def _store_rounded(bits: int) -> Callable[[Floats, Vec], None]:
    def emit(builder: Builder, target: Floats, value: Vec) -> None:
        rounded = builder.bitcast(builder.fadd(value, VECTOR([ROUNDER] * LANES)), WORDS)
        emit_store(builder, target, builder.trunc(rounded, ir.VectorType(ir.IntType(bits), LANES)))

    return primitive(emit)


store_shorts, store_bytes = _store_rounded(16), _store_rounded(8)


@primitive
def store_integer(builder: Builder, target: Floats, value: float) -> None:
    emit_store(builder, target, builder.fptosi(value, I32))


@primitive
def load_bfloat16(builder: Builder, source: Floats) -> Vec:
    words = builder.zext(emit_load(builder, source, _SHORTS), WORDS)
    return builder.bitcast(builder.shl(words, filled(WORDS, 16)), VECTOR)


def emit_prefetch(builder: Builder, address: Floats, offset_bytes: int) -> None:
    """A hint, which is harmless at any address."""
    byte = builder.gep(builder.bitcast(address, ir.IntType(8).as_pointer()), [offset_bytes])
    call(builder, "llvm.prefetch.p0", ir.VoidType(), byte, I32(0), I32(3), I32(1))


prefetch = primitive(emit_prefetch)


@primitive
def touch(builder: Builder, address: Floats) -> None:
    """A real read, which the CPU's prefetcher learns from. An atomic one is neither dropped nor moved past another."""
    builder.load_atomic(builder.bitcast(address, I32.as_pointer()), "monotonic", 4)


@primitive
def registers(builder: Builder) -> Vecs:
    return cgutils.alloca_once(builder, VECTOR, size=TILE_ROWS)


@primitive
def fma(builder: Builder, left: Vec, right: Vec, addend: Vec) -> Vec:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", VECTOR, left, right, addend)


@primitive
def where_less(builder: Builder, left: Vec, right: Vec, then: Vec, otherwise: Vec) -> Vec:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@primitive
def keep_first(builder: Builder, value: Vec, count: int, rest: Vec) -> Vec:
    """The first `count` lanes of `value`, and `rest` in the others."""
    limit = builder.insert_element(WORDS(None), builder.trunc(count, I32), I32(0))
    inside = builder.icmp_signed("<", WORDS(list(range(LANES))), shuffle(builder, limit, limit, [0] * LANES))
    return builder.select(inside, value, rest)


def _fold(builder: Builder, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := value.type.count // 2) > 0:
        value = combine(*(shuffle(builder, value, value, range(start, start + half)) for start in (0, half)))
    return builder.extract_element(value, I32(0))


@primitive
def total(builder: Builder, value: Vec) -> float:
    return _fold(builder, value, builder.fadd)


@primitive
def largest(builder: Builder, value: Vec) -> float:
    return _fold(builder, value, lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@primitive
def sqrt(builder: Builder, x: float) -> float:
    return call(builder, "llvm.sqrt.f32", F32, x)


@primitive
def log(builder: Builder, x: float) -> float:
    return call(builder, "llvm.log.f32", F32, x)


@primitive
def to_float(builder: Builder, integers: Vec) -> Vec:
    return builder.sitofp(builder.bitcast(integers, WORDS), VECTOR)


@primitive
def as_exponent(builder: Builder, integers: Vec) -> Vec:
    """The float whose exponent field is each lane's low bits."""
    return builder.bitcast(builder.shl(builder.bitcast(integers, WORDS), filled(WORDS, 23)), VECTOR)


@primitive
def rotate(builder: Builder, group: Floats) -> None:
    """Multiply GROUP floats by Sylvester's Hadamard matrix, in place, in log2(GROUP) rounds of sums and differences."""
    kind = ir.VectorType(F32, GROUP)
    x = emit_load(builder, group, kind)
    for distance in (2**power for power in range(GROUP.bit_length() - 1)):
        signs = kind([-1.0 if lane & distance else 1.0 for lane in range(GROUP)])
        partners = shuffle(builder, x, x, [lane ^ distance for lane in range(GROUP)])
        x = call(builder, f"llvm.fmuladd.v{GROUP}f32", kind, x, signs, partners)
    emit_store(builder, group, x)


@primitive
def transpose(builder: Builder, source: Floats, offsets: Ints, target: Floats) -> None:
    """target[j * LANES + i] = source[offsets[i] + j] for i, j < SQUARE, by log2(SQUARE) perfect shuffles."""
    register, half = ir.VectorType(F32, SQUARE), SQUARE // 2
    rows = [
        emit_load(builder, builder.gep(source, [emit_load(builder, offsets, I64, i)]), register) for i in range(SQUARE)
    ]
    interleaved = [lane + side for lane in range(SQUARE) for side in (0, SQUARE)]
    for _ in range(SQUARE.bit_length() - 1):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [shuffle(builder, *pair, interleaved[at : at + SQUARE]) for pair in pairs for at in (0, SQUARE)]
    for j, row in enumerate(rows):
        emit_store(builder, target, row, j * LANES // SQUARE)


@primitive
def as_ints(builder: Builder, words: Floats) -> Ints:
    return builder.bitcast(words, I64.as_pointer())


@inlined
def maximum(left: Vec, right: Vec) -> Vec:
    return where_less(left, right, right, left)


@inlined
def exp(x: Vec) -> Vec:
    """e^x = 2^n e^r with |r| <= ln(2) / 2, to about one part in 10^7. It is exactly 0 below -60, and capped at 60."""
    bounded = where_less(60.0, x, 60.0, maximum(x, -60.0))
    biased = fma(bounded, 1.44269504089, ROUNDER + 127)
    n = biased - (ROUNDER + 127)
    r = fma(n, -1.42860682031e-6, fma(n, -0.693145751953125, bounded))  # ln(2) in two parts, the first exact
    series = fma(fma(fma(fma(fma(fma(1 / 720, r, 1 / 120), r, 1 / 24), r, 1 / 6), r, 0.5), r, 1.0), r, 1.0)
    return where_less(x, -60.0, 0.0, series * as_exponent(biased))


@inlined
def fetch(address: Floats, words: int) -> None:
    """For reads that the CPU cannot foresee."""
    for offset in range(0, 4 * words, 64):
        prefetch(address, offset)


@inlined
def clear(target: Floats, vectors: int) -> None:
    for index in range(vectors):
        store(target + index * LANES, 0.0)
