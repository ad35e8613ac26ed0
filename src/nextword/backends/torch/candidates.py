"""Where only a row's best logits matter, they are chosen on the device, and the rest are never copied to the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nextword.backends import Segment

CANDIDATE_WORDS = 3  # an id and its logit are as large as this many logits


class Candidates:
    """Which rows of a pass's logits are cut down. Each keeps as many as the most that any of them asks for."""

    def __init__(self, segments: Sequence[Segment], vocabulary: int) -> None:
        asked = [each.best for each in segments if each.wants == "scores" for _ in range(each.outputs)]
        self._cut = [row for row, best in enumerate(asked) if 0 < CANDIDATE_WORDS * best < vocabulary]
        self._whole = sorted(set(range(len(asked))) - set(self._cut))
        self._count = max((asked[row] for row in self._cut), default=0)

    def chosen(self, logits: Tensor) -> list[Tensor]:
        """On the device: the whole rows, and the ids and logits of the others' candidates."""
        if not self._cut:
            return [logits]
        whole, cut = (logits[self._whole], logits[self._cut]) if self._whole else (logits[:0], logits)
        ids = _best_ids(cut, self._count)
        return [whole, ids, cut.gather(1, ids)]

    def rows(self, chosen: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
        """On the host: all rows in their order, with -inf for what was left out."""
        if not self._cut:
            return chosen[0]
        whole, ids, values = chosen
        rows = np.full((len(whole) + len(ids), whole.shape[1]), -np.inf, np.float32)
        rows[self._whole] = whole
        rows[np.array(self._cut)[:, None], ids] = values
        return rows


def _best_ids(logits: Tensor, count: int) -> Tensor:  # [rows, vocabulary] -> [rows, count], in any order
    """Ties go to the lowest id. `topk` makes no such promise, so it first finds only the least logit to let in."""
    if count == 1:
        return logits.argmax(-1, keepdim=True)
    least = logits.topk(count, sorted=False).values.amin(-1, keepdim=True)
    falling = torch.arange(logits.shape[1], 0, -1, dtype=torch.float32, device=logits.device)
    return torch.where(logits > least, torch.inf, falling * (logits == least)).topk(count, sorted=False).indices
