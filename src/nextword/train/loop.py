"""The training loop: steps, evaluation, the best model, checkpoints, and a Ctrl-C that saves."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from nextword.errors import NextwordError
from nextword.recipes import Schedule
from nextword.train.folder import RunFolder
from nextword.train.interruption import interruption
from nextword.train.learner import Learner
from nextword.train.memory import memory_kept
from nextword.train.reporting import Reporter
from nextword.train.saving import Keeper, State

EVALUATIONS = 8  # in a run, unless `eval_every` asks for more
CHECKPOINT_SECONDS = 300
MOST_OVERHEAD = 0.5  # the part of a run's minutes that preparation and the closing evaluation may take from training


@dataclass(frozen=True, kw_only=True)
class Validation:
    """How and when a run measures its model."""

    measure: Callable[[], dict[str, Any]]  # `val_loss`, and any other measures
    criterion: str = "val_loss"  # any other is better when higher, and the loss breaks its ties
    every: int | None = None  # steps; or else `count` times, evenly over the run
    count: int = EVALUATIONS
    at_start: bool = False  # so that if training only does harm, the model that it started from is kept
    checkpoints: bool = True  # at each evaluation; or else only by the clock and at the end
    closing: float = 1  # a run of fixed minutes keeps the time of this many evaluations for its end
    after: Callable[[bool], None] = lambda last: None

    def rank(self, measures: dict[str, Any]) -> tuple[float, float]:
        return 0 if self.criterion == "val_loss" else measures[self.criterion], -measures["val_loss"]


class Clock:
    """How far a run has come. Its minutes include preparation and the closing evaluation, up to MOST_OVERHEAD."""

    def __init__(self, schedule: Schedule, state: State, started: float) -> None:
        self._schedule, self._state = schedule, state
        self._spare = MOST_OVERHEAD * (60 * (schedule.minutes or math.inf) - state.seconds)
        self.origin = started - state.seconds
        self.closing_seconds = 0.0

    def charge(self, preparing: float) -> float:
        """Count the seconds before the first step. Return by how many the run will overshoot its minutes."""
        over = preparing + self.closing_seconds - self._spare
        self.origin += max(0, preparing - self._spare)
        self._spare = max(0, self._spare - preparing)
        return max(0, over)

    def progress(self) -> float:
        schedule, state = self._schedule, self._state
        if state.has_finished(schedule) or state.stale == schedule.patience:
            return 1.0
        if schedule.minutes is None:
            return min(1.0, state.step / (schedule.steps or 1))
        seconds = state.seconds + min(self.closing_seconds, self._spare)
        return min(1.0, seconds / (60 * schedule.minutes)) if state.step else 0.0


def train(
    learner: Learner[Any],
    state: State,
    folder: RunFolder,
    keeper: Keeper,
    reporter: Reporter,
    validation: Validation,
    started: float,
) -> None:
    """Run the learner's schedule on from `state`, which is kept up to date. Its minutes count from `started`."""
    schedule, hardware, objective = learner.schedule, learner.hardware, learner.objective
    clock, saved = Clock(schedule, state, started), time.monotonic()

    def evaluate() -> None:
        began = time.monotonic()
        measures = validation.measure()
        _finite(measures["val_loss"], state, folder)
        [clock.closing_seconds] = hardware.summed((time.monotonic() - began) * validation.closing * hardware.is_leader)
        state.stale += state.step > (state.best_step or 0)  # a resumed run may start before its best model
        if not state.best or validation.rank(measures) > validation.rank(state.best):
            keeper.keep(learner)
            state.best, state.best_step, state.stale = measures, state.step, 0
        reporter.validated(state.step, {name: measures[name] for name in ("val_loss", validation.criterion)})

    def salvage() -> None:
        """A run that fails still leaves its best model. The one that it started from would only block the folder."""
        if state.best_step != 0:
            keeper.flush(state)

    with interruption() as interrupted, reporter.running(state.step), memory_kept(), ExitStack() as stack:
        stack.callback(salvage)
        if validation.at_start and state.step == 0:
            evaluate()
        [preparing] = hardware.summed((time.monotonic() - started) * hardware.is_leader)
        if state.has_finished(schedule):
            reporter.say(f"The run in {folder.path} has finished already, at step {state.step:,}.")
        elif over := clock.charge(preparing):
            reporter.say(
                f"Preparing and validating take {preparing + clock.closing_seconds:,.1f} s. To leave half of --minutes "
                f"for training, the run will go {over:,.1f} s over."
            )
        done = clock.progress()
        while done < 1:
            examples = objective.batch(state.step)
            part = learner.backward(state.step, examples)
            norm, now = learner.clip(), time.monotonic()
            # All processes must decide alike, so they go by the leader's clock and by anyone's signal.
            clocks = (now - clock.origin) * hardware.is_leader, (now - saved) * hardware.is_leader
            loss, stopping, state.seconds, unsaved = hardware.summed(part, interrupted.is_set(), *clocks)
            _finite(loss + norm, state, folder)
            rate = learner.optimizers.step(state.step, done)
            state.step += 1
            before, done = done, max(done, clock.progress())
            tokens = sum(map(objective.tokens, examples))
            reporter.stepped(
                state.step, done, tokens, loss, learning_rate=rate, gradient_norm=norm, seconds=state.seconds
            )

            every, count = validation.every, validation.count
            due = state.step % every == 0 if every else int(done * count) > int(before * count)
            if due or done == 1:
                evaluate()
            if done < 1 and state.stale == schedule.patience:
                reporter.say(f"Stopping early: no evaluation has bettered that of step {state.best_step:,}.")
                done = 1
            if (due and validation.checkpoints) or done == 1 or stopping or unsaved > CHECKPOINT_SECONDS:
                if state.best_step is None:  # so that the folder holds a model
                    keeper.keep(learner)
                keeper.flush(state)
                state.finished = [schedule.steps, schedule.minutes] if done == 1 else None
                folder.save_checkpoint(learner, state)
                saved = time.monotonic()
            if stopping and done < 1:
                reporter.plot()
                reporter.say(
                    f"Saved step {state.step:,} in {folder.path}. To go on, run the same command with --resume."
                )
                raise KeyboardInterrupt
            if due or done == 1:
                validation.after(done == 1)
    reporter.plot()


def _finite(value: float, state: State, folder: RunFolder) -> float:
    if not math.isfinite(value):
        kept = f" The best model, of step {state.best_step:,}, is in {folder.path}." if state.best_step else ""
        raise NextwordError(
            f"Training diverged after step {state.step:,}: the loss or its gradient is not a number (NaN).{kept} "
            "Start again with a lower --learning-rate."
        )
    return value
