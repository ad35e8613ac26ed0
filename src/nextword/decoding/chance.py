"""Random draws that depend only on a key, so that a seed fixes the text whatever else runs.

A token is drawn by a race (the Gumbel-max trick): each runner finishes at an exponential time divided by its weight,
and the first one wins. Two distributions that are alike then tend to have the same winner, which lets `foresight.py`
guess it. A time for every token would cost more than the rest of a step, so teams race first, and then one team's
tokens. A token's team is its id modulo TEAMS, which keeps the common tokens apart.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from nextword.decoding.seam import Row

TEAMS = 256


def uniforms(key: str, count: int) -> NDArray[np.float64]:
    """Numbers strictly between 0 and 1. A larger count adds to them."""
    bits = np.frombuffer(hashlib.shake_128(key.encode()).digest(8 * count), "<u8")
    return np.asarray(((bits >> 12) + 0.5) / 2**52)


def times(key: str, count: int = TEAMS) -> NDArray[np.float64]:
    """Exponential times: the teams', then those of the places within a team."""
    return -np.log(uniforms(key, count))


def draw(weights: Row, key: str) -> int | None:
    """A token, with a chance in proportion to its weight. None if all are 0."""
    if len(weights) <= TEAMS:
        winner = int((weights / times(key, len(weights))).argmax())
    else:
        places, left = divmod(len(weights), TEAMS)
        masses = weights[: places * TEAMS].reshape(places, TEAMS).sum(axis=0)
        masses[:left] += weights[places * TEAMS :]
        clock = times(key, TEAMS + places + 1)
        team = int((masses / clock[:TEAMS]).argmax())
        members = weights[team::TEAMS]
        winner = team + TEAMS * int((members / clock[TEAMS : TEAMS + len(members)]).argmax())
    return winner if weights[winner] > 0 else None
