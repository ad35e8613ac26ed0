"""A process for each engine, so that no two thread pools or OpenMP runtimes meet. The functions run in it."""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

from benchmarks.engines import Engine
from benchmarks.limits import Machine
from benchmarks.workloads import Workload

_engine: Engine


class Call(NamedTuple):
    seconds: float
    answer: Any
    least_seconds: float  # at the machine's limit; 0 where the engine's passes cannot be seen
    peak_bytes: int  # 0 unless the engine is a whole program


class Worker(ProcessPoolExecutor):
    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.submit(function, *arguments).result()


def load(make_engine: Callable[..., Engine], model: str, threads: int | None) -> None:
    global _engine
    _engine = make_engine(model, threads)


def warm_up(work: Workload, texts: list[str]) -> str:
    """Pay for compiling and allocating now. If the engine has rival settings, return the fastest."""
    settings = _engine.settings(work)
    short = replace(work, new_tokens=min(work.new_tokens, 32 if settings else 8), busy=False)
    return min((measure(short, texts, setting).seconds, setting) for setting in settings * 2 or [""])[1]


def measure(work: Workload, texts: list[str], setting: str = "", machine: Machine | None = None) -> Call:
    _engine.setting = setting
    _engine.prepare(texts, work)
    with _busy_core() if work.busy else nullcontext():
        start = time.perf_counter()
        answer = getattr(_engine, work.call)(texts, work)
        seconds = time.perf_counter() - start
    least = machine.least_seconds(_engine.costs()) if machine else 0
    _wait_until_idle()
    return Call(seconds, answer, least, _engine.peak_bytes)


def logits(ids: list[int]) -> Any:
    return _engine.logits(ids)


@contextmanager
def _busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-uc", "print()\nwhile True: pass"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


def _wait_until_idle() -> None:
    """Idle threads spin for a while, which would slow the next engine."""
    for _ in range(100):
        busy = time.process_time()
        time.sleep(0.01)
        if time.process_time() - busy < 0.002:
            return
