"""Random draws that depend only on a key and a position, so that a seed fixes the text whatever else runs.

A token is drawn by a race (the Gumbel-max trick): each runner finishes at an exponential time divided by its weight,
and the first one wins. Two distributions that are alike then tend to have the same winner, which lets `foresight.py`
guess it. A time for every token would cost more than the rest of a step, so teams race first, and then one team's
tokens.
"""

import hashlib
import math
from functools import cached_property

import numpy as np

from nextword.decoding.seam import TEAMS, Row

TOGETHER = 8  # positions whose times are made at once


class Chance:
    def __init__(self, key: str) -> None:
        self._key, self._made, self._times = key, (-1, 0), np.empty((0, 0), np.float32)

    @cached_property
    def another(self) -> Chance:
        """Independent of this one, for a second try."""
        return Chance(f"{self._key} again")

    def times(self, position: int, vocabulary: int) -> Row:
        """Exponential times: the teams', then those of the places within a team."""
        batch, row = divmod(position, TOGETHER)
        if self._made != (batch, vocabulary):
            count = TOGETHER * (TEAMS + vocabulary // TEAMS + 1)
            bits = np.frombuffer(hashlib.shake_128(f"{self._key} {batch}".encode()).digest(4 * count), "<u4")
            times = -np.log((bits + 0.5) / 2**32)
            self._made, self._times = (batch, vocabulary), times.astype(np.float32).reshape(TOGETHER, -1)
        times_there: Row = self._times[row]
        return times_there

    def uniform(self, position: int) -> float:
        return math.exp(-self.times(position, 1)[0])

    def draw(self, position: int, weights: Row) -> int | None:
        """A token, with a chance in proportion to its weight. None if all are 0."""
        places, left = divmod(len(weights), TEAMS)
        masses = weights[: places * TEAMS].reshape(places, TEAMS).sum(axis=0)
        masses[:left] += weights[places * TEAMS :]
        times = self.times(position, len(weights))
        team = winning_team(masses, times)
        winner = winning_token(team, weights[team::TEAMS], times)
        return winner if weights[winner] > 0 else None


def winning_team(masses: Row, times: Row) -> int:
    return int((masses / times[:TEAMS]).argmax())


def winning_token(team: int, weights: Row, times: Row) -> int:
    return team + TEAMS * int((weights / times[TEAMS : TEAMS + len(weights)]).argmax())
