"""What the loop trains for, and the objective of pre-training: predict each next token of a corpus."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nextword.nn.transformer import IGNORED

Window = NDArray[np.integer[Any]]


class Objective[Example](Protocol):
    def batch(self, step: int) -> Sequence[Example]:
        """A step's examples. They depend on the step alone, so that a resumed run and every process agree."""

    def weight(self, example: Example) -> int:
        """How many terms it adds to the loss."""

    def tokens(self, example: Example) -> int:
        """How many the model reads for it."""

    def loss(self, model: nn.Module, examples: Sequence[Example], device: torch.device) -> Tensor:
        """The sum of all the examples' terms."""


@dataclass(frozen=True)
class NextToken:
    """An example is a window of `context` + 1 contiguous tokens: all but the last are read, all but the first told."""

    training: Window
    held_out: Window
    context: int
    batch_size: int
    seed: int

    def batch(self, step: int) -> list[Window]:
        count = max(1, len(self.training) // self.context - 1)
        slack = len(self.training) - count * self.context
        windows = []
        for index in range(step * self.batch_size, (step + 1) * self.batch_size):
            shift, order = shuffled(self.seed, index // count, count, slack)
            start = shift + order[index % count] * self.context
            windows.append(self.training[start : start + self.context + 1])
        return windows

    def validation(self) -> list[Window]:
        starts = range(0, len(self.held_out) - 1, self.context)
        return [self.held_out[start : start + self.context + 1] for start in starts]

    def weight(self, example: Window) -> int:
        return len(example) - 1

    tokens = weight

    def loss(self, model: nn.Module, examples: Sequence[Window], device: torch.device) -> Tensor:
        padded = np.full((len(examples), max(map(len, examples))), IGNORED, np.int64)
        for row, window in zip(padded, examples, strict=True):
            row[: len(window)] = window
        tokens = torch.from_numpy(padded).to(device)
        loss: Tensor = model(tokens[:, :-1].clamp(min=0), tokens[:, 1:])  # padding is last, so no token attends to it
        return loss


@lru_cache(maxsize=2)
def shuffled(seed: int, epoch: int, count: int, slack: int) -> tuple[int, NDArray[np.int64]]:
    """Each epoch takes every example once, in a new order. Windows are also shifted, by less than `slack`."""
    random = np.random.default_rng([seed, epoch])
    return int(random.integers(slack)), random.permutation(count)
