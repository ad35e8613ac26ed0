"""A run's output folder, and which run may use it. Each file is replaced whole, so a run may be killed at any moment.

model.safetensors, config.json, tokenizer.json, ...    the best model so far, in the Hugging Face layout
metrics.jsonl, loss.png                                its history
training/run.json                                      what the run is
training/best.json                                     the step and the measures of that model
training/checkpoint.safetensors                        the weights that learn, the optimizers' state, and `State`
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from nextword.checkpoint.files import clear_partial, read_json, replacing, write_json
from nextword.errors import NextwordError
from nextword.recipes import LENGTHS, Schedule
from nextword.text.corpus import RUN_FILE
from nextword.train.learner import Learner
from nextword.train.order import Order
from nextword.train.saving import BEST_FILE, FORMAT, State, read_checkpoint, recall_best, versioned, write_checkpoint

_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
_HISTORY = ("metrics.jsonl", "loss.png")
_DESCRIBING = ("choices", "recipe", "sources")  # the objects in run.json


class RunFolder:
    def __init__(self, path: Path, command: Literal["pretrain", "finetune"] = "pretrain") -> None:
        self._command, self._as_start = command, "with --init" if command == "pretrain" else "as MODEL"
        self.path, self.metrics = path, path / "metrics.jsonl"
        self._run, self._checkpoint = path / RUN_FILE, path / "training" / "checkpoint.safetensors"
        self._description: dict[str, Any] = {}
        self._was_trained = False
        self._leftovers: list[Path] = []  # of a run that ended before it had a model

    @property
    def has_checkpoint(self) -> bool:
        return self._checkpoint.exists()

    @property
    def _is_trained(self) -> bool:
        return self.has_checkpoint or bool(self._matching(*_WEIGHTS))

    def _matching(self, *patterns: str) -> list[Path]:
        return [path for pattern in patterns for path in self.path.glob(pattern)]

    def earlier_run(
        self, order: Order, sources: dict[str, Any], start: Path | None, tokenizer: Path | None = None
    ) -> dict[str, Any] | None:
        """The description of the run to resume, with the order's length; None for a folder that a new run may use.

        `start` and `tokenizer` are the folders that the run takes its first weights and its tokenizer from.
        """
        if self.path.exists() and not self.path.is_dir():
            raise NextwordError(f"{self.path} is a file. Name a folder for the model.")
        self._was_trained, objection = self._is_trained, None
        if self._run.exists() and (order.resume or not self._was_trained):
            earlier = versioned(read_json(self._run), self._run)
            if not self._was_trained:
                own = {*earlier.get("files", ()), *_HISTORY}
                self._leftovers = [path for path in self.path.iterdir() if path.name in own]
            if order.resume and not (objection := self._objection(earlier, order.choices, sources)):
                replaced = LENGTHS if order.choices.keys() & LENGTHS else ()
                kept = {name: value for name, value in earlier["choices"].items() if name not in replaced}
                return earlier | {"choices": kept | order.choices}
        if self._was_trained and self._is(start):
            raise NextwordError(f"{self.path} is the model to start from. Name another folder for --out.")
        if self._was_trained and objection:
            raise NextwordError(objection)
        tokenizers = () if self._is(tokenizer) else ("tokenizer*.json", "vocab.json")
        held = self._matching("config.json", *_WEIGHTS, *_HISTORY, *tokenizers, "training/checkpoint.*")
        if taken := next((path for path in held if path not in self._leftovers), None):
            remedy = "continue its run with --resume" if self._run.exists() else f"start from it {self._as_start}"
            raise NextwordError(f"{self.path} already holds {taken.name}. Name another folder, or {remedy}.")
        return None

    def _is(self, other: Path | None) -> bool:
        return other is not None and other.resolve() == self.path.resolve()

    def _objection(self, earlier: dict[str, Any], given: dict[str, Any], sources: dict[str, Any]) -> str | None:
        """Why the earlier run cannot be resumed. It must read the same `sources`, and only its length may change."""
        run = f"The run in {self.path}"
        if lost := next((name for name in _DESCRIBING if not isinstance(earlier.get(name), dict)), None):
            return f"{self._run} is damaged: it has no {lost}. {self._anew}"
        if (command := earlier.get("command")) != self._command:
            return f"{run} is one of {command}. Resume it with that command."
        if earlier.get("checkpointed") and not self.has_checkpoint:
            return f"{run} no longer has its checkpoint, {self._checkpoint}. {self._anew}"
        if changed := next((name for name in sources if earlier["sources"].get(name) != sources[name]), None):
            return f"{run} read other {changed}. Give it the same, or start from it {self._as_start}."
        settled = earlier["recipe"] | earlier["choices"]
        for name, value in given.items():
            if name not in LENGTHS and value != settled.get(name):
                return f"{run} has {name} {settled.get(name)}, not {value}. Resume it as it was."
        return None

    @property
    def _anew(self) -> str:
        return f"To train further, start a run in another folder from {self.path} {self._as_start}."

    @contextmanager
    def opened(self, learner: Learner[Any], run: Mapping[str, Any], files: Path) -> Iterator[State]:
        """Take the folder for this run, and the learner to its checkpoint. A new run gets a copy of `files`."""
        is_leader = learner.hardware.is_leader
        learner.hardware.summed(0)  # no process is still looking at the folder
        with self.locked() if is_leader else nullcontext():
            if is_leader and self._is_trained and not self._was_trained:
                raise NextwordError(f"Another run has just written to {self.path}. Name another folder.")
            state = read_checkpoint(self._checkpoint, learner, self._anew) if self.has_checkpoint else State()
            if self._was_trained:
                recall_best(self.path, state)
            if not state.has_finished(learner.schedule):
                self._check_more_to_do(state, learner.schedule)
            if is_leader:
                described = {"format": FORMAT, "command": self._command, "recipe": asdict(learner.schedule), **run}
                self._furnish(described, [] if self.has_checkpoint else list(files.iterdir()))
            yield state

    def _check_more_to_do(self, state: State, schedule: Schedule) -> None:
        run = f"The run in {self.path}"
        if state.stale == schedule.patience:
            raise NextwordError(f"{run} used up its --patience at step {state.step:,}. {self._anew}")
        if schedule.steps and schedule.steps <= state.step:
            raise NextwordError(f"{run} already has {state.step:,} steps. Ask for more.")
        if schedule.minutes and 60 * schedule.minutes <= state.seconds:
            raise NextwordError(
                f"{run} has already taken {state.seconds / 60:.3g} minutes, and --minutes counts them. Ask for more."
            )

    def _furnish(self, described: dict[str, Any], files: list[Path]) -> None:
        """`files` in run.json names what the run brought, which is all that a later one may throw away."""
        for folder in self.path, self._run.parent:
            clear_partial(folder)
        for path in () if self._was_trained else (*self._leftovers, self.path / BEST_FILE):
            path.unlink(missing_ok=True)
        brought = sorted(path.name for path in files if not (self.path / path.name).exists())
        if self._was_trained:
            brought = read_json(self._run).get("files", [])
        self._description = described | {"files": brought, "checkpointed": self.has_checkpoint}
        write_json(self._run, self._description)
        for path in files:
            with replacing(self.path / path.name) as copy:
                shutil.copyfile(path, copy)

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self._run.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._run.with_name("lock")).acquire(timeout=0)
        except Timeout:
            raise NextwordError(
                f"Another run is writing to {self.path}. Wait for it, or name another folder."
            ) from None
        except OSError as error:
            raise NextwordError(f"Cannot write to {self.path} ({error.strerror}). Name another folder.") from error
        with lock:
            yield

    def save_checkpoint(self, learner: Learner[Any], state: State) -> None:
        write_checkpoint(self._checkpoint, learner, state)
        if learner.hardware.is_leader and not self._description["checkpointed"]:
            self._description["checkpointed"] = True  # from now on, a missing checkpoint is one that was deleted
            write_json(self._run, self._description)
