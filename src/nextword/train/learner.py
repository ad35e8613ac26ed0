"""`Learner`: a model on its hardware, and the arithmetic of one step."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from nextword.recipes import Schedule
from nextword.spec import ModelSpec
from nextword.train.hardware import Hardware, whole
from nextword.train.objective import NextToken, Objective
from nextword.train.optimizers import Optimizers
from nextword.train.order import Parallel

COMPILING_PAYS_SECONDS = 300  # an estimate: compiling is taken to last a minute, and to save a third of each step
FASTEST_FLOPS, SHORTEST_STEP_SECONDS = 2e14, 0.01  # of the best GPUs, uncompiled; on a slower one, a run is only longer


def fitting_tokens(spec: ModelSpec, length: int, hardware: Hardware, logits: bool = True) -> int:
    """How many tokens one pass may take in rows of `length`, by a generous estimate of the bytes that each keeps."""
    scores = 0 if hardware.device.type == "cuda" else 12 * spec.heads * length  # a GPU's attention keeps none
    per_token = spec.layers * (48 * spec.width + 16 * spec.feed_forward_width + scores) + 16 * spec.vocabulary * logits
    tokens = max(1, hardware.activation_bytes // per_token)
    if hardware.device.type == "cuda":  # a power of two divides most batches evenly, and leaves one shape to compile
        tokens = 2 ** round(math.log2(tokens))
    return max(length, tokens)


def repays_compiling(model: nn.Module, objective: object, schedule: Schedule, hardware: Hardware) -> bool:
    """Only pre-training has fixed shapes. It goes by the whole run's length, so that a resumed run decides alike."""
    if not (isinstance(objective, NextToken) and hardware.device.type == "cuda" and hardware.dtype == torch.bfloat16):
        return False
    tokens = schedule.batch_size * objective.context / hardware.processes
    step_seconds = max(SHORTEST_STEP_SECONDS, 6 * tokens * sum(map(Tensor.numel, model.parameters())) / FASTEST_FLOPS)
    return (60 * (schedule.minutes or 0) or step_seconds * (schedule.steps or 0)) >= COMPILING_PAYS_SECONDS


def _compiled(model: nn.Module) -> nn.Module:
    """Where Triton or a C compiler is missing, torch logs why, and runs the model as it is."""
    forgiving = torch._dynamo.config.patch(suppress_errors=True)
    return cast(nn.Module, forgiving(torch.compile(model, dynamic=False)))


class Learner[Example]:
    """One pass takes about `room` examples, or examples whose `size` adds up to that. More are accumulated."""

    def __init__(
        self,
        model: nn.Module,
        objective: Objective[Example],
        schedule: Schedule,
        hardware: Hardware,
        room: int,
        parallel: Parallel = "ddp",
        size: Callable[[Example], int] = lambda _: 1,
    ) -> None:
        self.model, self.objective, self.schedule, self.hardware = model, objective, schedule, hardware
        self._room, self._size, self._spread = room, size, hardware.spread(model, parallel)
        self.compiles = parallel != "fsdp" and repays_compiling(model, objective, schedule, hardware)
        self._trained = _compiled(self._spread) if self.compiles else self._spread  # evaluation's shapes vary
        self.optimizers = Optimizers(model, schedule, hardware.dtype)

    def backward(self, step: int, examples: Sequence[Example]) -> float:
        """Accumulate the gradient of the examples' mean loss, however they are divided. Return this process's part."""
        hardware, total = self.hardware, sum(map(self.objective.weight, examples))
        shares, losses = list(self._shares(examples)), []
        self.model.train()
        for index, (share, counts) in enumerate(shares):
            # Dropout depends on these numbers alone, so a checkpoint needs no random state.
            torch.manual_seed(
                np.random.SeedSequence([self.schedule.seed, step, index, hardware.rank]).generate_state(1)[0]
            )
            waits = index + 1 < len(shares) and isinstance(self._spread, nn.parallel.DistributedDataParallel)
            with self._spread.no_sync() if waits else nullcontext():  # type: ignore[operator]
                with hardware.autocast():
                    loss = self.objective.loss(self._trained, share, hardware.device) * (counts / total)
                (loss * hardware.processes).backward()  # type: ignore[no-untyped-call]  # DDP and FSDP take the mean
            losses.append(loss.detach())
        return torch.stack(losses).sum().item()

    def clip(self) -> float:
        """Limit the gradient's norm, and return what it was."""
        return whole(nn.utils.clip_grad_norm_(self.model.parameters(), self.schedule.clip or math.inf)).item()

    @torch.no_grad()
    def observe[T](
        self, examples: Sequence[Example], look: Callable[[nn.Module, Sequence[Example], torch.device], list[T]]
    ) -> list[T]:
        """All that `look` finds in the examples, in their order and on every process, with no dropout."""
        self.model.eval()
        with self.hardware.autocast():
            own = [look(self.model, share, self.hardware.device) * counts for share, counts in self._shares(examples)]
        self.settle()
        return [item for turn in zip(*self.hardware.gathered(own), strict=True) for found in turn for item in found]

    def measure(self, examples: Sequence[Example]) -> float:
        """The mean loss."""
        sums = self.observe(examples, lambda *arguments: [self.objective.loss(*arguments).item()])
        return math.fsum(sums) / sum(map(self.objective.weight, examples))

    def learnt(self) -> dict[str, Tensor]:
        """The model's tensors, less those that are frozen."""
        parameters = {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}
        return dict(self.model.named_buffers()) | parameters

    def settle(self) -> None:
        """After a pass with no backward, FSDP leaves the outermost parameters whole; the optimizer holds shards."""
        getattr(self.model, "reshard", lambda: None)()

    def _shares(self, examples: Sequence[Example]) -> Iterator[tuple[Sequence[Example], bool]]:
        """This process's micro-batches. All processes must run as many, so an empty one is run but does not count."""
        processes, ends = self.hardware.processes, np.cumsum([max(1, self._size(example)) for example in examples])
        rounds = min(math.ceil(ends[-1] / (processes * self._room)), math.ceil(len(examples) / processes))
        parts = processes * rounds
        cuts = np.searchsorted(ends, np.arange(parts + 1) * ends[-1] // parts, side="right")
        for part in range(self.hardware.rank, parts, processes):
            share = examples[cuts[part] : cuts[part + 1]]
            yield share or examples[:1], bool(share)
