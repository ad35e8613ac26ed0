"""What a run shows and records: the progress bar, metrics.jsonl and the loss plot."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
lazy from matplotlib.figure import Figure

from nextword.checkpoint.files import replacing
from nextword.progress import meter

PLAIN_LINE_SECONDS = 30  # where stderr is not a terminal
MOST_PLOTTED = 2000  # training losses; more are averaged


class Reporter:
    """Only the leader's is `active`; the other processes' do nothing."""

    def __init__(self, metrics: Path, active: bool) -> None:
        self._metrics, self._active = metrics, active
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=not active)
        columns = BarColumn(20), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("", total=1)
        self._recent: deque[tuple[float, float, int, float]] = deque(maxlen=50)  # time, progress, tokens, loss
        self._last_line = time.monotonic()

    @contextmanager
    def running(self, step: int) -> Iterator[None]:
        """Start from `step`. What a killed run recorded after its last checkpoint is about to happen again."""
        if self._active and self._metrics.exists():
            kept = "".join(json.dumps(row) + "\n" for row in self._rows() if row["step"] <= step and step)
            with replacing(self._metrics) as partial:
                partial.write_text(kept, encoding="utf-8")
        with self._bar:
            yield

    def meter(self, message: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
        return meter(message, total) if self._active else nullcontext(lambda amount: None)

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def stepped(self, step: int, progress: float, tokens: int, loss: float, **more: float) -> None:
        self._record(step=step, loss=loss, **more)
        now = time.monotonic()
        self._recent.append((now, progress, tokens, loss))
        (then, earlier, _, _), *later = self._recent
        line = f"step {step:,}  loss {sum(each[3] for each in self._recent) / len(self._recent):.3f}"
        if progress > earlier and now > then:
            left = timedelta(seconds=round((1 - progress) * (now - then) / (progress - earlier)))
            line += f"  {sum(each[2] for each in later) / (now - then):,.0f} tokens/s" * bool(tokens) + f"  {left} left"
        self._bar.update(self._task, completed=progress, description=line)
        if not self._console.is_terminal and now - self._last_line > PLAIN_LINE_SECONDS:
            self._last_line = now
            self.say(line)

    def validated(self, step: int, measures: dict[str, float]) -> None:
        self._record(step=step, **measures)
        figures = "  ".join(f"{name.removeprefix('val_')} {value:.3f}" for name, value in measures.items())
        self.say(f"step {step:,}  validation {figures}")

    def _record(self, **row: Any) -> None:
        if self._active:
            with self._metrics.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")

    def plot(self) -> None:
        if not self._active:
            return
        figure, rows = Figure(figsize=(7, 4), layout="constrained"), list(self._rows())
        axes = figure.subplots()
        for key, label, style in ("loss", "training", {"linewidth": 0.8}), ("val_loss", "validation", {"marker": "o"}):
            points = [(row["step"], row[key]) for row in rows if key in row]
            span = len(points) // MOST_PLOTTED + 1
            chunks = [points[start : start + span] for start in range(0, len(points), span)]
            steps, losses = ([sum(point[i] for point in chunk) / len(chunk) for chunk in chunks] for i in (0, 1))
            axes.plot(steps, losses, label=label, **style)
        axes.set(xlabel="step", ylabel="loss")
        axes.grid(alpha=0.3)
        axes.legend()
        with replacing(self._metrics.with_name("loss.png")) as partial:
            figure.savefig(partial, format="png", dpi=120)

    def _rows(self) -> Iterator[dict[str, Any]]:
        with suppress(FileNotFoundError), self._metrics.open("rb") as file:
            for line in file:
                with suppress(ValueError):  # a kill can cut the last line
                    yield json.loads(line)
