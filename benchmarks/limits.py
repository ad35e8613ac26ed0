"""The least time that a call's forward passes could take on this machine, as a yardstick for each figure."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np

from nextword.backends import Segment
from nextword.backends.cpu import isa
from nextword.backends.cpu.backend import CpuBackend
from nextword.backends.cpu.records import Matrix, unit_of

READ_BYTES = 2**29
READERS = np.max, np.argmax, lambda part: part.dot(part)  # which is fastest differs by CPU, and by a fifth
SIDE = 1536


class Cost(NamedTuple):
    """Of one pass."""

    bytes: int
    operations: float  # on 16-bit integers, or as many of those as take the same time


class Machine(NamedTuple):
    bandwidth: float  # bytes a second
    arithmetic: float  # operations a second on 16-bit integers

    def least_seconds(self, passes: Sequence[Cost]) -> float:
        """If each pass took only the longer of its reading and its arithmetic."""
        return sum(max(cost.bytes / self.bandwidth, cost.operations / self.arithmetic) for cost in passes)


def measure(threads: int) -> Machine:
    """An instruction does twice as much on 16-bit integers as on fp32, whose rate is that of NumPy's BLAS."""
    import threadpoolctl

    parts, square = np.array_split(_memory(), threads), np.ones((SIDE, SIDE), np.float32)
    with ThreadPoolExecutor(threads) as pool, threadpoolctl.threadpool_limits(1):
        reading = min(_fastest(lambda read=read: list(pool.map(read, parts))) for read in READERS)
        multiplying = _fastest(lambda: list(pool.map(square.dot, [square] * threads)))
    return Machine(READ_BYTES / reading, 2 * threads * 2 * SIDE**3 / multiplying)


def operations(matrix: Matrix, outputs: int, rows: int) -> float:
    """An instruction does twice as many on bytes, and half as many on floats."""
    return 2 * rows * matrix.inputs * outputs * unit_of(matrix.bits, bool(isa.chosen().dot8)) / 16


def cost(backend: CpuBackend, segments: Sequence[Segment]) -> Cost:
    """Weights are read once in a pass, and so is a cache slot, however many sequences share it."""
    network = backend.network
    rows = sum(len(segment.tokens) for segment in segments)
    outputs = sum(segment.outputs for segment in segments)
    scored = sum(segment.outputs for segment in segments if segment.wants == "scores")
    # Past the last layer's attention, only the rows that are asked for go on.
    counts = [rows] * (len(network.matrices) - 4) + [outputs] * 3 + [scored]
    sizes = [matrix.outputs for matrix in network.matrices]
    sizes[2:-1:4] = [(1 + network.gated) * down.inputs for down in network.matrices[3::4]]  # without `up`'s padding
    products = [product for product in zip(network.matrices, sizes, counts, strict=True) if product[-1]]

    keys_seen = sum(len(new) * (2 * len(slots) - len(new) + 1) // 2 for new, slots, *_ in segments)
    slots_read = len(np.unique(np.concatenate([segment.slots for segment in segments])))
    attention = 4 * keys_seen * network.depth * network.heads * network.head_width
    return Cost(
        sum(matrix.weights.nbytes for matrix, *_ in products) + slots_read * backend.space.cache[0].nbytes,
        sum(operations(*product) for product in products) + attention,
    )


@cache
def _memory() -> np.ndarray:
    return np.ones(READ_BYTES // 4, np.float32)


def _fastest(call: Callable[[], object]) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(seconds() for _ in range(3))
