"""Integer products, which are all that instruction sets differ in, and the unpacking of weights for them.

A 32-bit lane holds two 16-bit integers or four 8-bit ones: the `unit`. One instruction multiplies them by those of
another lane and adds up the products, so it does two or four times the work that it would on floats.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from nextword.backends.cpu.kernels.language import I32, I64, ISA, LANES, VECTOR, Builder, Vec, Vecs, primitive, shuffle
from nextword.backends.cpu.kernels.vectors import (
    LINES,
    SQUARE,
    WORDS,
    call,
    emit_load,
    emit_prefetch,
    emit_store,
    filled,
)
from nextword.backends.cpu.records import GROUP, INTEGER_BITS, Floats, Ints, group_words, unit_of

HAS_DOT8 = bool(ISA.dot8)
REGISTER = ir.VectorType(I32, SQUARE)


def _units(unit: int, words: int) -> Any:
    return ir.VectorType(ir.IntType(unit), words * 32 // unit)


def _dot_register(builder: Builder, unit: int, weights: Any, inputs: Any, sums: Any) -> Any:
    if unit == 8 and ISA.byte_offset:  # x86's intrinsic takes its bytes as words
        return call(builder, ISA.dot8, REGISTER, sums, weights, inputs)
    sides = [builder.bitcast(side, _units(unit, SQUARE)) for side in (weights, inputs)]
    if unit == 8:
        return call(builder, ISA.dot8, REGISTER, sums, *sides)
    if ISA.dot16:  # where the CPU has VNNI, LLVM fuses the two
        return builder.add(sums, call(builder, ISA.dot16, REGISTER, *sides))
    for half in range(0, 2 * SQUARE, 2), range(1, 2 * SQUARE, 2):
        widened = [builder.sext(shuffle(builder, side, side, half), REGISTER) for side in sides]
        sums = builder.add(sums, builder.mul(*widened))
    return sums


def _registers(builder: Builder, vector: Any) -> list[Any]:
    words = builder.bitcast(vector, WORDS)
    return [shuffle(builder, words, words, range(start, start + SQUARE)) for start in range(0, LANES, SQUARE)]


def _joined(builder: Builder, parts: list[Any]) -> Vec:
    while len(parts) > 1:
        halves = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in halves]
    return builder.bitcast(parts[0], VECTOR)


def _settled(builder: Builder, sums: Any) -> Any:
    """Empty assembly that needs `sums` now. LLVM would regroup and put off the additions, and run out of registers."""
    if not ISA.is_cramped:
        return sums
    return builder.asm(ir.FunctionType(REGISTER, [REGISTER]), "", "=x,0", [sums], side_effect=True)


def _dot(builder: Builder, unit: int, weights: Vec, word: Floats, sums: Vec) -> Vec:
    """Add to each lane's 32-bit sum the dot product of its weights with the inputs in `word`."""
    first = builder.insert_element(REGISTER(None), emit_load(builder, word, I32), I32(0))
    inputs = shuffle(builder, first, first, [0] * SQUARE)
    pairs = zip(_registers(builder, weights), _registers(builder, sums), strict=True)
    return _joined(builder, [_settled(builder, _dot_register(builder, unit, part, inputs, run)) for part, run in pairs])


@primitive
def dot_shorts(builder: Builder, weights: Vec, word: Floats, sums: Vec) -> Vec:
    return _dot(builder, 16, weights, word, sums)


@primitive
def dot_bytes(builder: Builder, weights: Vec, word: Floats, sums: Vec) -> Vec:
    return _dot(builder, 8, weights, word, sums) if HAS_DOT8 else sums  # no caller then gets here


@primitive
def dot_each(builder: Builder, source: Floats, offsets: Ints, group: Floats, target: Floats) -> None:
    """target[i] = the dot product of `group` and the group of 16-bit integers at source[offsets[i]], for i < SQUARE."""
    sums = []
    for i in range(SQUARE):
        other, running = builder.gep(source, [emit_load(builder, offsets, I64, i)]), filled(REGISTER, 0)
        for part in range(GROUP // 2 // SQUARE):
            sides = (emit_load(builder, side, REGISTER, part) for side in (other, group))
            running = _dot_register(builder, 16, next(sides), next(sides), running)
        sums.append(running)
    halves = range(0, 2 * SQUARE, 2), range(1, 2 * SQUARE, 2)
    while len(sums) > 1:  # each round adds up neighbouring lanes, and so puts two registers in one
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums = [builder.add(*map(functools.partial(shuffle, builder, *pair), halves)) for pair in pairs]
    emit_store(builder, target, sums[0])


def _widened(builder: Builder, source: Floats, bits: int, unit: int, before: Callable[[int], None]) -> Iterator[Any]:
    """The `unit` vectors of a run that `packing.py` laid out. `before` is told of each vector that is to be read."""
    kind, words = _units(unit, LANES), list[Any]()
    for field in range(unit):
        word, offset = divmod(field * bits, unit)
        while len(words) * unit < (field + 1) * bits:
            before(len(words))
            words.append(builder.bitcast(_load_in_order(builder, source, len(words)), kind))
        if offset + bits > unit:
            name = f"llvm.fshl.v{kind.count}i{unit}"
            yield call(builder, name, kind, words[word], words[word + 1], filled(kind, offset))
        else:
            yield builder.shl(words[word], filled(kind, offset))


def _load_in_order(builder: Builder, source: Floats, index: int) -> Any:
    """LLVM would shuffle the loads, and a CPU's prefetcher then loses the stream and up to half of its speed."""
    parts = []
    for part in range(LANES // SQUARE):
        parts.append(emit_load(builder, source, REGISTER, index * LANES // SQUARE + part))
        builder.fence("seq_cst", "singlethread")  # binds only the compiler, and is no instruction
    return _joined(builder, parts)


@primitive
def dot_run(
    builder: Builder,
    source: Floats,
    bits: int,
    rows: int,
    inputs: Floats,
    sums: Vecs,
    keeps: bool,
    kept: Floats,
    ahead: Floats,
    pace: int,
) -> None:
    """Widen a run of `bits` vectors, and add their dot products with each row. Each width gets a branch of its own.

    If it `keeps`, they are also written to `kept`. Each line that is read fetches `pace` bytes more from `ahead` on.
    """

    def fetch(index: int) -> None:
        with builder.if_then(builder.icmp_signed(">", pace, I64(0))):
            for line in range(index * LINES, (index + 1) * LINES):
                emit_prefetch(builder, ahead, builder.mul(pace, I64(line)))

    done = builder.append_basic_block()
    switch = builder.switch(bits, done)
    for width in INTEGER_BITS:
        switch.add_case(I64(width), case := builder.append_basic_block())
        builder.position_at_end(case)
        unit = unit_of(width, HAS_DOT8)
        for field, weights in enumerate(_widened(builder, source, width, unit, fetch)):
            with builder.if_then(keeps):
                emit_store(builder, kept, weights, field)
            with cgutils.for_range(builder, rows) as row:
                word = builder.gep(inputs, [builder.add(builder.mul(row.index, I64(group_words(unit))), I64(field))])
                running = builder.gep(sums, [row.index])
                builder.store(_dot(builder, unit, weights, word, builder.load(running)), running)
        builder.branch(done)
    builder.position_at_end(done)
