"""Render a template that came with a model, and so cannot be trusted.

Jinja's sandbox keeps a template from Python's objects, but not from `'x' * 10**10` or an endless loop. No check inside
a process catches every such expression, so a child process renders, and is killed if it takes too much.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from nextword.errors import NextwordError

MAX_SECONDS = 2  # of CPU time, so that a busy machine does not count against the template
MAX_BYTES = 2**28
MAX_GROWTH, MAX_BOILERPLATE = 4, 100_000  # the output may be this many times its input, and this many characters more


class Sandbox:
    """The child starts on first use, and is kept for the next."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[str] | None = None
        self._renderer: psutil.Process | None = None  # the child's own child where Python is a launcher, as on Windows

    def render(self, source: str, variables: Mapping[str, Any]) -> str:
        most = MAX_GROWTH * len(json.dumps(variables)) + MAX_BOILERPLATE
        with self._lock:
            try:
                answer = self._ask(json.dumps([source, variables, most]))
            except BaseException:
                self.close()  # its answer may be half read
                raise
        if "error" in answer:
            raise NextwordError(f"The model's chat template failed on these messages: {answer['error'].rstrip('.')}.")
        return answer["text"]

    def close(self) -> None:
        child, self._child, self._renderer = self._child, None, None
        if child:
            with suppress(OSError), child:
                child.kill()

    def _ask(self, line: str) -> dict[str, str]:
        if self._child is None or self._child.poll() is not None:
            self.close()
            self._child = _start()
        child, answered, answer = self._child, threading.Event(), ""
        assert child.stdin and child.stdout
        self._renderer = self._renderer or psutil.Process(int(child.stdout.readline()))
        threading.Thread(target=_watch, args=(self._renderer, _seconds(self._renderer), answered), daemon=True).start()
        try:
            with suppress(OSError):  # it was killed before it had read all
                print(line, file=child.stdin, flush=True)
                answer = child.stdout.readline()
        finally:
            answered.set()
        if not answer.endswith("\n"):
            raise NextwordError(
                f"The model's chat template was stopped: it may take {MAX_SECONDS} seconds and {MAX_BYTES >> 20} MiB. "
                "Repair the template, or give the model a plain prompt."
            )
        return dict(json.loads(answer))


def _start() -> subprocess.Popen[str]:
    command = [sys.executable, "-P", str(Path(__file__).with_name("renderer.py"))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _seconds(child: psutil.Process) -> float:
    return sum(child.cpu_times()[:2])


def _watch(child: psutil.Process, seconds_before: float, answered: threading.Event) -> None:
    with suppress(psutil.Error):
        while not answered.wait(0.01):
            if _seconds(child) - seconds_before > MAX_SECONDS or child.memory_info().rss > MAX_BYTES:
                child.kill()


sandbox = Sandbox()
atexit.register(sandbox.close)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=sandbox.forget)  # or two processes would share one pipe
