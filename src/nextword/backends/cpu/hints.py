"""Whether a pass of few rows should tell the CPU what it will read next. Only a clock can say, and no result changes.

On a Zen 5, hints make such a pass up to twice as fast. On a Zen 4 they upset the CPU's own prefetcher.
"""

import time
from statistics import median

import numpy as np

from nextword.backends import Segment
from nextword.backends.cpu.backend import CpuBackend
from nextword.backends.cpu.records import REACH

ROWS, ROUNDS = 3, 15  # a token and two guesses


def fastest_reach(backend: CpuBackend) -> int:
    """The two take turns, so that other programs slow them alike."""
    segments = [Segment([0], np.arange(1), 1)] * ROWS
    seconds: dict[int, list[float]] = {REACH: [], 0: []}
    for _ in range(ROUNDS):
        for reach, times in seconds.items():
            backend.network.reach[0], start = reach, time.perf_counter()
            backend.forward(segments)
            times.append(time.perf_counter() - start)
    return min(seconds, key=lambda reach: median(seconds[reach]))
