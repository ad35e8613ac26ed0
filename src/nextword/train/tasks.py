"""The objective of fine-tuning: a task's own loss, plus the language model's at a weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from math import fsum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextword.nn.packing import pack
from nextword.nn.tuned import Batch, Results
from nextword.text import metrics
from nextword.text.tasks import Tuning
from nextword.train.objective import shuffled


class Row(NamedTuple):
    sequences: list[list[int]]
    target: int | float  # the index of a class or a choice, a scaled score, or how many last tokens are the answer
    states: Tensor | None = None  # [decisions, width], where the transformer is frozen and has read the row already

    @property
    def tokens(self) -> int:
        """How many the transformer has to read, at most."""
        return sum(map(len, self.sequences)) if self.states is None else 0


class Verdict(NamedTuple):
    loss: float
    answer: float  # the chosen index, the scaled score, or for "complete" whether greedy decoding gets it all right


@dataclass(frozen=True)
class Labelled:
    tuning: Tuning
    training: Sequence[Row]
    held_out: Sequence[Row]
    batch_size: int
    lm_weight: float
    seed: int

    @property
    def criterion(self) -> str:
        """What picks the best model. A classifier's loss rises with its confidence while its accuracy still gains."""
        return "val_loss" if self.tuning.task == "complete" else "pearson" if self.tuning.scored else "accuracy"

    @property
    def predicts_tokens(self) -> bool:
        return self.tuning.task == "complete" or self.lm_weight > 0

    def batch(self, step: int) -> list[Row]:
        count, indexes = len(self.training), range(step * self.batch_size, (step + 1) * self.batch_size)
        return [self.training[shuffled(self.seed, index // count, count, 1)[1][index % count]] for index in indexes]

    def weight(self, example: Row) -> int:
        return int(example.target) if self.tuning.task == "complete" else 1

    def tokens(self, example: Row) -> int:
        return example.tokens

    def loss(self, model: nn.Module, examples: Sequence[Row], device: torch.device) -> Tensor:
        # What goes to the device goes before the pass, so that the host need not wait for a GPU in the middle of it.
        batch, weights = self._inputs(examples, self.lm_weight, device)
        targets = self._targets(examples, device)
        results: Results = model(batch)
        loss = 0.0 if results.outputs is None else self._decide(results.outputs, *targets)[0].sum()
        return torch.as_tensor(loss if results.token_losses is None else loss + (results.token_losses * weights).sum())

    def states(self, model: nn.Module, examples: Sequence[Row], device: torch.device) -> list[Tensor]:
        """What the head reads for each row."""
        results: Results = model(self._inputs(examples, 0, device)[0])
        return [part.clone() for part in torch.split(results.states.cpu(), list(map(self._decisions, examples)))]

    def verdicts(self, model: nn.Module, examples: Sequence[Row], device: torch.device) -> list[Verdict]:
        """By the task's loss alone."""
        results: Results = model(self._inputs(examples, 0, device)[0])
        if results.outputs is not None:
            losses, answers = self._decide(results.outputs, *self._targets(examples, device))
            return list(map(Verdict, losses.tolist(), answers.tolist(), strict=True))
        assert results.token_losses is not None and results.token_hits is not None
        token_losses, hits = results.token_losses.tolist(), results.token_hits.tolist()
        spans = pairwise(accumulate(map(self.weight, examples), initial=0))
        return [Verdict(fsum(token_losses[start:end]), all(hits[start:end])) for start, end in spans]

    def judge(self, verdicts: Sequence[Verdict]) -> dict[str, Any]:
        """The fields of an `Evaluation` and `val_loss`, from the verdicts on `held_out`."""
        right, (losses, answers) = [row.target for row in self.held_out], np.array(verdicts, float).T
        if self.tuning.task == "complete":
            found = metrics.Evaluation(len(right), accuracy=float(answers.mean()))
        elif self.tuning.scored:
            found = metrics.judge_scores(right, answers)
        elif self.tuning.labels:
            found = metrics.judge_classes(right, answers.astype(int), self.tuning.labels)
        else:
            found = metrics.judge_answers(right, answers)
        applying = {name: value for name, value in vars(found).items() if value is not None}
        return {"val_loss": fsum(losses) / sum(map(self.weight, self.held_out)), **applying}

    def _decisions(self, row: Row) -> int:
        """How many times the head is used."""
        return {"choice": len(row.sequences), "complete": 0}.get(self.tuning.task, 1)

    def _inputs(self, rows: Sequence[Row], lm_weight: float, device: torch.device) -> tuple[Batch | Tensor, Tensor]:
        """What the model reads, and the weight in the loss of each token that it must predict."""
        if known := [row.states for row in rows if row.states is not None]:
            return torch.cat(known).to(device), torch.empty(0)
        packed = pack([row.sequences for row in rows])
        sequences, ends, weights = iter(packed.places), [], []
        told: list[tuple[int, int]] = []
        for row in rows:
            answer = int(row.target) if self.tuning.task == "complete" else 0
            # As in the paper, a row adds the mean over its tokens. A prompt's count one by one, as an answer's do.
            each = lm_weight / (1 if answer else row.tokens - len(row.sequences))
            for places in islice(sequences, len(row.sequences)):
                given = len(places) - 1 - answer if lm_weight else 0
                ends += [] if answer else places[-1:]
                told += pairwise(places[-1 - answer - given :])
                weights += [each] * given + [1.0] * answer
        orders = 2 if self.tuning.task == "similarity" else 1
        indexes = np.array(ends, np.int64).reshape(-1, orders), np.array(told, np.int64).reshape(-1, 2)
        arrays = packed.tokens, packed.positions, *indexes
        return Batch(*(torch.from_numpy(array).to(device) for array in arrays)), torch.tensor(weights, device=device)

    def _targets(self, rows: Sequence[Row], device: torch.device) -> tuple[Tensor, Tensor | None]:
        """Each row's target, and for choices their [rows, most choices] places among the head's outputs, or -1."""
        targets = torch.tensor([row.target for row in rows], device=device)
        if self.tuning.task != "choice":
            return targets, None
        counts = np.array([len(row.sequences) for row in rows])[:, None]
        columns = np.arange(counts.max())
        places = np.where(columns < counts, counts.cumsum(0) - counts + columns, -1)
        return targets, torch.from_numpy(places).to(device)

    def _decide(self, outputs: Tensor, targets: Tensor, places: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each row's loss and answer."""
        if self.tuning.scored:
            return (outputs[:, 0] - targets) ** 2, outputs[:, 0]
        if places is not None:
            outputs = outputs[:, 0][places].masked_fill(places < 0, -torch.inf)
        return functional.cross_entropy(outputs, targets, reduction="none"), outputs.argmax(1)
