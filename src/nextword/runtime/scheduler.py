"""The one scheduler. It steps every running search together, whichever call, thread or model it came from."""

import os
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from nextword.decoding.seam import Asking
from nextword.errors import NextwordError
from nextword.runtime.engine import Engine, Pending

MAX_RUNNING = 64  # searches; a larger batch is no faster for each token
ROWS_BESIDE_STREAMS = 64  # of prompts, in a pass that someone is watching: more would make a stream stutter


class Job[T]:
    """A search, and the slots to keep for it in each engine that it uses. The first engine is its main one."""

    def __init__(self, search: Asking[T], slots: dict[Engine, int]) -> None:
        self.slots = {engine: min(count, engine.backend.slots) for engine, count in slots.items()}
        self.main = next(iter(slots))
        self.caller = object()  # the same for all jobs of one call or request
        self.done = False
        self._asks: list[Pending] = []
        self._search = search
        self._result: T
        self._error: Exception | None = None

    @property
    def flowing(self) -> bool:
        """Whether its tokens are being shown as they come. Such a job goes first in a pass."""
        return False

    def has_news(self) -> bool:
        return self.done

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._result

    def fail(self, error: Exception) -> None:
        self._error, self.done = error, True

    def pending(self) -> list[Pending]:
        return [(ask, answer) for ask, answer in self._asks if len(answer) < ask.last]

    def resume(self) -> None:
        """Start the search or send it its answers, and take its next asks."""
        rows = [row for _, answer in self._asks for row in answer]
        try:
            self._asks = [(ask, []) for ask in (self._search.send(rows) if self._asks else next(self._search))]
        except StopIteration as end:
            self._result, self._asks, self.done = end.value, [], True
        except Exception as error:
            self.fail(error)
        except BaseException:  # Ctrl-C is meant for the thread that is stepping, whose job this may not be
            self.fail(NextwordError("Another call was interrupted while it ran a step of this one. Try again."))
            raise


class Scheduler:
    """It has no thread of its own: a caller that waits for a job steps all of them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._waiting: deque[Job[Any]] = deque()
        self._running: list[Job[Any]] = []

    @contextmanager
    def submitted[T](self, jobs: list[Job[T]]) -> Iterator[None]:
        """However the block is left, the jobs end with it."""
        try:
            self._waiting.extend(jobs)
            yield
        finally:
            for job in jobs:
                job.done = True
            if not self.lock.locked():  # otherwise the thread that is stepping drops them
                with self.lock:
                    self._drop_finished()

    def wait(self, ready: Callable[[], bool]) -> None:
        while not ready():
            self.turn(ready)

    def turn(self, ready: Callable[[], bool] = lambda: False) -> None:
        """Run one step, or let a moment pass if another thread is running one."""
        if self.lock.locked():
            time.sleep(0.001)  # locks are not fair, and another thread's steps may be all that this one needs
            return
        with self.lock:  # after a bare `acquire`, Ctrl-C could leave it locked for good
            if not ready():
                self._step()

    def run[T](self, jobs: Iterable[Job[T]]) -> Generator[T]:
        """Yield the jobs' results in order. Only enough jobs to keep the batch full exist at any time."""
        window: list[Job[T]] = []
        caller = object()
        with self.submitted(window):
            for job in jobs:
                job.caller = caller
                window.append(job)
                self._waiting.append(job)
                if len(window) == 16 * MAX_RUNNING:
                    yield self._first_result(window)
            while window:
                yield self._first_result(window)

    def load(self) -> tuple[int, int]:
        """How many jobs are running, and how many wait for room. Finished ones count until the next step."""
        return len(self._running), len(self._waiting)

    def reserved(self) -> Counter[Engine]:
        """The slots that running jobs may need. All others are free, though they hold old prefixes until reused."""
        slots: Counter[Engine] = Counter()
        for job in self._running:
            slots.update({} if job.done else job.slots)
        return slots

    def _first_result[T](self, window: list[Job[T]]) -> T:
        self.wait(lambda: window[0].done)
        return window.pop(0).result()

    def _drop_finished(self) -> None:
        self._running = [job for job in self._running if not job.done]
        while self._waiting and self._waiting[0].done:
            self._waiting.popleft()

    def _admit(self) -> None:
        """First come, first served, while all that are running have room to finish. One alone always has."""
        reserved = self.reserved() if self._waiting else Counter()
        while self._waiting and len(self._running) < MAX_RUNNING:
            job = self._waiting[0]
            if not job.done:
                reserved.update(job.slots)
                if any(reserved[engine] > engine.backend.slots for engine in job.slots):
                    break
                self._running.append(job)
                for engine in job.slots:
                    engine.reserve(reserved[engine])
            self._waiting.popleft()

    def _in_turn(self) -> list[Job[Any]]:
        """Streams first, up to half a pass for each caller. Then every caller's first job before anyone's second."""
        if len(self._running) == 1:
            return self._running
        places: dict[object, int] = defaultdict(int)
        streamed: dict[object, int] = defaultdict(int)

        def turn(job: Job[Any]) -> tuple[bool, int]:
            places[job.caller] += 1
            if urgent := job.flowing and streamed[job.caller] < job.main.backend.max_rows / 2:
                streamed[job.caller] += sum(ask.last for ask, _ in job.pending())
            return not urgent, places[job.caller]

        return sorted(self._running, key=turn)

    def _step(self) -> None:
        self._drop_finished()
        self._admit()
        main: dict[Engine, list[Pending]] = defaultdict(list)
        side: dict[Engine, list[Pending]] = defaultdict(list)
        jobs = self._in_turn()
        watched = bool(jobs) and jobs[0].flowing
        for job in jobs:
            for pending in job.pending():
                engine = cast(Engine, pending[0].model)
                (main if engine is job.main else side)[engine].append(pending)
        # Drafts go first, until every search waits for its main model and can share that costly pass.
        self._answer(side or main, watched)
        if watched and any(len(answer) < ask.last for asks in side.values() for ask, answer in asks):
            self._answer(main, watched)  # but streams do not wait while a draft reads a long prompt
        for job in self._running:
            if not job.done and not job.pending():
                job.resume()

    def _answer(self, asked: dict[Engine, list[Pending]], watched: bool) -> None:
        for engine, asks in asked.items():
            try:
                engine.answer(asks, len(asks) + ROWS_BESIDE_STREAMS if watched else None)
            except Exception as error:
                for job in self._running:
                    if any(ask.model is engine for ask, _ in job.pending()):
                        job.fail(error)


scheduler = Scheduler()  # all models share the same cores, so they share this too

if hasattr(os, "register_at_fork"):  # a child must not inherit half a step
    _lock = scheduler.lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
