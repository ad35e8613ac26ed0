"""Finish each row of logits, and sum it up, so that choosing a token need not read all of it again."""

import math

from nextword.backends.cpu.kernels.groups import padded
from nextword.backends.cpu.kernels.language import LANES, inlined, kernel
from nextword.backends.cpu.kernels.team import share
from nextword.backends.cpu.kernels.vectors import (
    clear,
    exp,
    fma,
    keep_first,
    largest,
    load,
    log,
    maximum,
    splat,
    store,
    total,
    where_less,
)
from nextword.backends.cpu.records import Floats, Ints, Network, Pass, Worker
from nextword.decoding.seam import LEADS, MASSES, PLACES, SUMMARY, TEAMS

FIELDS = len(SUMMARY)


@inlined
def _common(net: Network, state: Floats) -> float:
    """The product with the head's mean row."""
    products = splat(0.0)
    for lane in range(0, net.width, LANES):
        products = fma(keep_first(load(state + lane), net.width - lane, 0.0), load(net.mean_row + lane), products)
    return total(products)


@inlined
def _find_leaders(x: Floats, width: int, common: float, peaks: Floats, places: Floats) -> float:
    """Add `common` to the logits, find each team's highest and its place, and return the highest of all."""
    clear(places, TEAMS // LANES)
    for team in range(0, TEAMS, LANES):
        store(peaks + team, -math.inf)
    for lane in range(0, width, LANES):
        team, logits = lane % TEAMS, keep_first(load(x + lane) + common, width - lane, -math.inf)
        store(x + lane, logits)
        store(places + team, where_less(load(peaks + team), logits, lane // TEAMS, load(places + team)))
        store(peaks + team, maximum(load(peaks + team), logits))
    best = splat(-math.inf)
    for team in range(0, TEAMS, LANES):
        best = maximum(best, load(peaks + team))
    return largest(best)


@inlined
def _rank(x: Floats, width: int, peaks: Floats, count: int, best: Ints) -> None:
    """The ids of the `count` highest logits, by insertion. Ties go to the lowest id."""
    found, least = 0, -math.inf
    for team in range(TEAMS if count else 0):
        for token in range(team, width if peaks[team] >= least else 0, TEAMS):
            if x[token] >= least:
                at = found
                while at and (x[best[at - 1]] < x[token] or (x[best[at - 1]] == x[token] and token < best[at - 1])):
                    best[min(at, count - 1)] = best[at - 1]
                    at -= 1
                if at < count:
                    best[at] = token
                found = min(found + 1, count)
                least = x[best[count - 1]] if found == count else least


@kernel
def finish_logits(worker: Worker, batch: Pass, hidden: Floats) -> None:
    net = batch.network
    width = net.head.outputs
    for row in share(worker, batch.scored):
        x, teams = batch.logits + row * padded(width), batch.teams + row * FIELDS * TEAMS
        masses, leads, places = teams + MASSES * TEAMS, teams + LEADS * TEAMS, teams + PLACES * TEAMS
        peak = _find_leaders(x, width, _common(net, hidden + row * padded(net.width)), leads, places)
        _rank(x, width, leads, batch.ranked, batch.best + row * batch.ranked)

        clear(masses, TEAMS // LANES)
        for lane in range(0, width, LANES):
            store(masses + lane % TEAMS, load(masses + lane % TEAMS) + exp(load(x + lane) - peak))
        mass = splat(0.0)
        for team in range(0, TEAMS, LANES):
            mass = mass + load(masses + team)
        batch.normalizers[2 * row], batch.normalizers[2 * row + 1] = peak, log(total(mass))
        for team in range(0, TEAMS, LANES):
            store(masses + team, load(masses + team) / total(mass))
            store(leads + team, exp(load(leads + team) - peak) / total(mass))
