"""Between the event loop and the scheduler: one thread steps all jobs, and wakes the requests that have news."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Callable, Collection, Iterable
from contextlib import ExitStack, aclosing, suppress
from typing import Any

from nextword.runtime import Job, scheduler
from nextword.server.errors import ApiError

WINDOW = 32  # jobs of one request in the scheduler, so that a large request cannot shut out the others
# After its first token, a stream is written to on a beat. The kernels use every core, so each write, and the client's
# reading of it, is time taken from the model. A beat that slows as requests are added keeps that share small.
BEAT_SECONDS_EACH, SLOWEST_BEAT_SECONDS = 0.006, 0.1


class Runner:
    """Cancelling a call, as a hang-up does, ends its jobs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiters: dict[asyncio.Future[None], Callable[[bool], bool]] = {}
        self._stepping = self._closed = False
        self._next_beat = 0.0

    async def run[T](self, jobs: Iterable[Job[T]]) -> list[T]:
        """The jobs' results, in order."""
        results: dict[int, T] = {}
        async with aclosing(self.follow(jobs)) as rounds:
            async for news in rounds:
                results |= {index: job.result() for index, job, done in news if done}
        return [results[index] for index in range(len(results))]

    async def follow[J: Job[Any]](self, jobs: Iterable[J]) -> AsyncGenerator[list[tuple[int, J, bool]]]:
        """Yield the jobs that have news: each with its number, and whether it is done and so comes no more."""
        queue, active, first = enumerate(jobs), dict[int, J](), True
        submissions: dict[int, ExitStack] = {}
        caller, upcoming = object(), next(queue, None)

        def ready(beat: bool) -> bool:
            return any(job.has_news() if beat or first else job.done for job in active.values())

        try:
            while True:
                while upcoming and _may_join(upcoming[1], active.values()):
                    (index, job), upcoming = upcoming, next(queue, None)
                    job.caller = caller
                    active[index], submissions[index] = job, ExitStack()
                    submissions[index].enter_context(scheduler.submitted([job]))
                if not active:
                    return
                await self._until(ready)
                news, first = [(index, job, job.done) for index, job in active.items() if job.has_news()], False
                for index, _, done in news:
                    if done:
                        del active[index]
                        submissions.pop(index).close()
                yield news
        finally:
            for submission in submissions.values():
                submission.close()

    def close(self) -> None:
        """Refuse all work, that which is under way included."""
        self._closed = True

    async def _until(self, ready: Callable[[bool], bool]) -> None:
        woken = asyncio.get_running_loop().create_future()
        with self._lock:
            self._waiters[woken] = ready
            if not self._stepping:
                threading.Thread(target=self._step, name="nextword-steps", daemon=True).start()
                self._stepping = True
        try:
            await woken
        finally:
            with self._lock:
                self._waiters.pop(woken, None)
        if self._closed:
            raise ApiError(503, "The server is shutting down. Try again when it is back.")

    def _step(self) -> None:
        """The thread lives while there is work, so an idle server has none."""
        while self._report():
            scheduler.turn()

    def _report(self) -> bool:
        """Wake the requests that are ready. False if nothing is left to step for."""
        with self._lock:
            if beat := time.monotonic() >= self._next_beat:
                self._next_beat = time.monotonic() + min(BEAT_SECONDS_EACH * len(self._waiters), SLOWEST_BEAT_SECONDS)
            if ready := [woken for woken, test in self._waiters.items() if self._closed or test(beat)]:
                for woken in ready:
                    del self._waiters[woken]
                for loop in {woken.get_loop() for woken in ready}:
                    with suppress(RuntimeError):  # the loop is closed, and its requests with it
                        loop.call_soon_threadsafe(_wake, [woken for woken in ready if woken.get_loop() is loop])
            self._stepping = bool(self._waiters) or any(scheduler.load())
            return self._stepping


def _may_join(job: Job[Any], others: Collection[Job[Any]]) -> bool:
    """A request leaves half of each cache to the rest, but always has one job."""
    held = {engine: sum(each.slots.get(engine, 0) for each in (job, *others)) for engine in job.slots}
    return not others or (len(others) < WINDOW and all(slots <= engine.share for engine, slots in held.items()))


def _wake(waiters: list[asyncio.Future[None]]) -> None:
    for woken in waiters:
        if not woken.done():
            woken.set_result(None)
