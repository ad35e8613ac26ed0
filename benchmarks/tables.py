"""Results as Markdown. A table is made from cells, which map a row and a column to a text."""

from collections.abc import Sequence
from statistics import median

from benchmarks.entrants import OURS, Entrant
from benchmarks.results import Results

Cells = dict[tuple[str, str], str]


def table(title: str, cells: Cells, note: str = "") -> str:
    if not cells:
        return ""
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[row, *(cells.get((row, column), "") for column in columns)] for row in rows]
    return "\n\n".join(filter(None, [f"### {title}", note, "\n".join(f"| {' | '.join(line)} |" for line in lines)]))


def summary(title: str, results: Results, note: str = "") -> str:
    """A contest in one table: the rates, and under them our ratios to the peers and our shares of the limit."""
    cells = rates(results)
    cells |= {(f"{row} ÷ fastest like peer", column): text for (row, column), text in ratios(results).items()}
    cells |= {(f"{row}, share of the limit", column): text for (row, column), text in shares(results).items()}
    return table(f"{title}, tokens a second", cells, f"{note} The limit is {limit(results)}.".strip())


def figure(values: Sequence[float]) -> str:
    middle = median(values)
    digits = 2 if middle < 10 else 1 if middle < 100 else 0
    return f"{middle:,.{digits}f} ±{(max(values) - min(values)) / 2 / middle:.0%} ({len(values)})"


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def percent(share: float | None) -> str:
    return f"{share:.0%}" if share else ""


def limit(results: Results) -> str:
    bandwidth, arithmetic = (median(each) / 1e9 for each in zip(*results.machines or [(0, 0)], strict=True))
    return f"{bandwidth:.0f} GB/s, {arithmetic:.0f} GOP/s"


def rates(results: Results) -> Cells:
    cells = {
        (entrant.label, work.title): figure([work.tokens / call.seconds for call in calls])
        for (entrant, work), calls in results.calls.items()
    }
    return cells | {(entrant.label, "KL from fp32"): f"{kl:.1e}" for entrant, kl in results.kl.items()}


def ratios(results: Results) -> Cells:
    """To the fastest like peer."""
    return {
        (ours.label, work.title): f"{times(results.speedup(ours, work, rival))} {rival.label}"
        for ours, work in results.calls
        if ours in OURS and (rival := results.best_rival(ours, work))
    }


def shares(results: Results) -> Cells:
    return {
        (entrant.label, work.title): percent(share)
        for entrant, work in results.calls
        if (share := results.share(entrant, work))
    }


def against(base: Entrant, results: Results) -> Cells:
    """Our own ways of doing the same work: for each workload the rate, its ratio to `base`'s, and the share."""
    cells = {}
    for entrant, work in results.calls:
        cells[entrant.label, work.title] = rates(results)[entrant.label, work.title]
        cells[entrant.label, f"{work.title} ÷ {base.label}"] = times(results.speedup(entrant, work, base))
        cells[entrant.label, f"{work.title}, share of the limit"] = percent(results.share(entrant, work))
    return cells
