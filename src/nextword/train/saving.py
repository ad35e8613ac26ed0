"""What a run has learnt, to the disk and back: its checkpoint, and its best model. Only the leader writes."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from nextword.checkpoint import open_checkpoint
from nextword.checkpoint.files import read_json, replacing, write_json
from nextword.errors import NextwordError
from nextword.nn.devices import is_out_of_memory
from nextword.nn.weights import spec_name
from nextword.recipes import Schedule
from nextword.train.hardware import placed_like, whole
from nextword.train.learner import Learner

FORMAT = 1  # of run.json and of the checkpoint
BEST_FILE = Path("training", "best.json")


@dataclass
class State:
    step: int = 0  # steps done
    seconds: float = 0.0  # spent on them, over all starts
    best: dict[str, Any] = field(default_factory=dict)  # the best model's `val_loss` and other measures
    best_step: int | None = None
    stale: int = 0  # evaluations since then
    finished: list[float | None] | None = None  # the `steps` and `minutes` of the schedule that it saw to the end

    def has_finished(self, schedule: Schedule) -> bool:
        return self.finished == [schedule.steps, schedule.minutes]


def versioned(content: dict[str, Any], path: Path) -> dict[str, Any]:
    if (found := content.pop("format", None)) != FORMAT:
        raise NextwordError(f"{path} has format {found}, and this nextword reads {FORMAT}. Upgrade nextword.")
    return content


def write_checkpoint(path: Path, learner: Learner[Any], state: State) -> None:
    tensors = _gathered(learner, learner.learnt() | learner.optimizers.state())
    if learner.hardware.is_leader:
        with replacing(path) as partial:
            save_file(tensors, partial, metadata={"nextword": json.dumps({"format": FORMAT, **asdict(state)})})


@torch.no_grad()
def read_checkpoint(path: Path, learner: Learner[Any], remedy: str) -> State:
    """Load it into the learner. It holds whole tensors, so any number of processes can take it up."""
    parameters = learner.learnt()
    try:
        file: Any = safe_open(path, framework="pt")
        state = State(**versioned(json.loads(file.metadata()["nextword"]), path))
        for name, parameter in parameters.items():
            parameter.copy_(placed_like(file.get_tensor(name), parameter))
        for entry in set(file.keys()) - parameters.keys():
            learner.optimizers.restore(entry, file.get_tensor(entry).clone())
    except (SafetensorError, OSError, LookupError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        if is_out_of_memory(error):
            raise
        raise NextwordError(f"{path} is damaged ({error}). {remedy}") from error
    return state


def recall_best(folder: Path, state: State) -> None:
    """A run that fails leaves a model that is newer than its checkpoint, and only a better one may replace it."""
    if (folder / BEST_FILE).exists() and (kept := read_json(folder / BEST_FILE))["step"] > state.step:
        state.best, state.best_step, state.stale = kept["measures"], kept["step"], 0


class Keeper:
    """Holds a copy of the best model until the next checkpoint, since a better one often comes before that."""

    def __init__(self, folder: Path, write: Callable[[dict[str, Tensor]], None]) -> None:
        self._folder, self._write = folder, write
        self._unwritten: dict[str, Tensor] = {}

    def keep(self, learner: Learner[Any]) -> None:
        self._unwritten.clear()
        self._unwritten = _gathered(learner, learner.model.state_dict(keep_vars=True), copy=True)

    def flush(self, state: State) -> None:
        """Write the model that is held, if any, and then its step and measures."""
        tensors, self._unwritten = self._unwritten, {}
        if tensors:
            self._write(tensors)
            if state.best_step is not None:
                write_json(self._folder / BEST_FILE, {"step": state.best_step, "measures": state.best})

    @torch.no_grad()
    def restore(self, learner: Learner[Any]) -> None:
        """The leader reads the model and hands it on, since the others may be on machines that cannot see it."""
        weights = open_checkpoint(self._folder).weights() if learner.hardware.is_leader else None
        for name, parameter in learner.model.named_parameters():
            values = torch.from_numpy(weights.tensor(spec_name(name))) if weights else torch.empty(parameter.shape)
            parameter.copy_(placed_like(learner.hardware.leaders(values), parameter))


def _gathered(learner: Learner[Any], tensors: Mapping[str, Tensor], copy: bool = False) -> dict[str, Tensor]:
    """Every process takes part, but only the leader keeps the result."""
    kept = {}
    for name, tensor in tensors.items():
        values = whole(tensor.detach())
        if learner.hardware.is_leader:
            kept[name] = values.to("cpu", copy=copy and tensor.requires_grad).contiguous()
    return kept
