"""The speeds that nextword aims for, and how a run stands against them."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks import tables


class Target(NamedTuple):
    title: str
    floor: float
    target: float


DECODE_HIGH = Target("Decode, one stream, `high`", 1.5, 2)
DECODE_FAST = Target("Decode, one stream, `fast`", 1.6, 2.5)
BEAM = Target("Beam 4, `high`", 4, 8)
BATCH = Target("A batch of 16, `high`", 2, 3)
PREFILL_HIGH = Target("Prefill, `high`", 1.3, 2)
SCORE_HIGH = Target("Scoring, `high`", 1.3, 2)
PREFILL_FAST = Target("Prefill, `fast`", 1.3, 2)
SCORE_FAST = Target("Scoring, `fast`", 1.3, 2)
DRAFT = Target("`--draft`, sampled", 1.2, 2)
HTTP = Target("HTTP, 16 clients", 0.85, 0.95)
COMMAND_TIME = Target("Whole command, warm", 3, 6)
COMMAND_MEMORY = Target("Its peak memory, times smaller", 2, 3)


class Outcome(NamedTuple):
    target: Target
    ratio: float | None  # None if either side was left out
    against: str
    share: float | None = None  # of the machine's limit


def table(outcomes: Sequence[Outcome]) -> str:
    cells = {}
    for (title, floor, target), ratio, against, share in outcomes:
        if ratio:
            row = {
                "Against": against,
                "Ratio": tables.times(ratio),
                "Floor": f"{floor:g}",
                "Target": f"{target:g}",
                "Reaches": "the target" if ratio >= target else "the floor" if ratio >= floor else "**neither**",
                "Share of the limit": tables.percent(share),
            }
            cells |= {(title, column): text for column, text in row.items()}
    return tables.table("Targets", cells)
