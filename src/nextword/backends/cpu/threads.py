"""The threads that run the kernels. They belong to no OpenMP runtime, so they cannot clash with torch's."""

import ctypes
import functools
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
lazy import psutil

from nextword.backends.cpu.isa import InstructionSet
from nextword.backends.cpu.library import load_library
from nextword.backends.cpu.records import SHARED_WORDS, Pass, Worker

MOST_BY_DEFAULT = 8  # decoding is bound by memory, which a few cores already fill
CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")


def team_size(asked: int | None) -> int:
    """Never more than the CPUs that we may use: a thread with none only makes the others wait."""
    usable = os.process_cpu_count() or 1
    if asked:
        return min(asked, usable)
    # A hyperthread has no vector units of its own, and threads that spin past a container's quota are all frozen.
    return min(MOST_BY_DEFAULT, usable, psutil.cpu_count(logical=False) or usable, _quota() or usable)


def _quota() -> int | None:
    """The whole CPUs that a Linux container may use, from its control group's "MICROSECONDS PERIOD" or "max PERIOD"."""
    with suppress(OSError, ValueError):
        allowed, period = map(int, CPU_LIMIT.read_text().split())
        return max(1, allowed // period)
    return None


def _relax_address() -> int:
    if sys.platform == "win32":
        call = ctypes.windll.kernel32.SwitchToThread
    else:
        call = ctypes.CDLL(None).sched_yield
    return ctypes.cast(call, ctypes.c_void_p).value or 0


class Team:
    """The calling thread and its helpers, which spin in compiled code between passes and sleep when none comes."""

    def __init__(self, instructions: InstructionSet, threads: int) -> None:
        self._library = load_library(instructions)
        self._lock = threading.Lock()
        shared = np.zeros(SHARED_WORDS, np.int64)
        self._leader, *helpers = (
            Worker(shared, index, threads, _relax_address(), np.zeros(32, np.int64)[15:17]) for index in range(threads)
        )
        self._alarms = [threading.Event() for _ in helpers]
        for helper, alarm in zip(helpers, self._alarms, strict=True):
            threading.Thread(target=self._assist, args=(helper, alarm), name="nextword", daemon=True).start()

    def _assist(self, helper: Worker, alarm: threading.Event) -> None:
        while alarm.wait():
            self._library.assist(helper.address)
            alarm.clear()  # an alarm that is lost here only leaves one pass a thread short

    def run(self, batch: Pass) -> None:
        with self._lock:
            for alarm in self._alarms:
                if not alarm.is_set():
                    alarm.set()
            self._library.lead(self._leader.address, batch.address)


# Models share a team, or a draft's helpers would spin on the cores that its target needs.
team = functools.cache(Team)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.cache_clear)  # threads do not survive a fork
