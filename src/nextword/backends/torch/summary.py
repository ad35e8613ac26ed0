"""Sum up each row of logits on the device, so that the host need not search a whole row to choose a token."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from nextword.decoding.seam import LEADS, MASSES, TEAMS

MOST_RANKED = 1024  # of a row's logits


class Summary(NamedTuple):
    normalizers: list[float]
    teams: NDArray[np.float32]
    best: list[list[int]]


def summed_up(logits: Tensor, ranked: int) -> list[Tensor]:
    """On the device: each team's mass, lead and place, still to be normalized; then the best logits and their ids."""
    places = torch.unflatten(functional.pad(logits, (0, -logits.shape[1] % TEAMS), value=-torch.inf), 1, (-1, TEAMS))
    leads, leaders = places.max(1)
    masses = (places - leads.amax(1)[:, None, None]).exp_().sum(1)
    teams = torch.stack([masses, leads, leaders.float()], 1)
    return [teams, *logits.topk(min(ranked + 1, logits.shape[1]))] if ranked else [teams]


def finished(teams: NDArray[np.float32], *ranking: NDArray[np.float32]) -> Summary:
    """On the host, which has float64 where MPS does not."""
    peaks, totals = teams[:, LEADS].max(1, keepdims=True), teams[:, MASSES].sum(1, keepdims=True)
    with np.errstate(invalid="ignore"):  # the backend refuses a row that is not a number
        teams[:, LEADS] = np.exp(teams[:, LEADS] - peaks)
        teams[:, [MASSES, LEADS]] /= totals[:, None]
        normalizers = (peaks.astype(np.float64) + np.log(totals))[:, 0].tolist()
    if not ranking:
        return Summary(normalizers, teams, [])
    # `topk` puts ties in any order, so a ranking ends before its first tie. That is why it was asked for one more.
    values, ids = ranking
    sure = (values[:, 1:] < values[:, :-1]).cumprod(1).sum(1)
    return Summary(normalizers, teams, [row[:count] for row, count in zip(ids.tolist(), sure.tolist(), strict=True)])
