"""What a contest measured, and the figures that follow from it. A figure is None if an entrant was left out."""

from dataclasses import dataclass, field
from statistics import median

from benchmarks.entrants import Entrant
from benchmarks.limits import Machine
from benchmarks.worker import Call
from benchmarks.workloads import Workload

Entry = tuple[Entrant, Workload]


@dataclass
class Results:
    calls: dict[Entry, list[Call]] = field(default_factory=dict)
    settings: dict[Entry, str] = field(default_factory=dict)
    kl: dict[Entrant, float] = field(default_factory=dict)
    machines: list[Machine] = field(default_factory=list)  # as measured before each round

    def seconds(self, entrant: Entrant, work: Workload) -> float:
        return median(call.seconds for call in self.calls[entrant, work])

    def speedup(self, entrant: Entrant, work: Workload, over: Entrant | None) -> float | None:
        if (entrant, work) in self.calls and (over, work) in self.calls:
            return self.seconds(over, work) / self.seconds(entrant, work)
        return None

    def best_rival(self, ours: Entrant, work: Workload) -> Entrant | None:
        rivals = [peer for peer, other in self.calls if other == work and peer.rival_of is ours]
        return min(rivals, key=lambda peer: self.seconds(peer, work), default=None)

    def share(self, entrant: Entrant, work: Workload) -> float | None:
        """Of the machine's limit."""
        calls = self.calls.get((entrant, work))
        return (median(call.least_seconds / call.seconds for call in calls) or None) if calls else None

    def lend_limits(self, lender: Entrant) -> None:
        """A command's or a server's passes cannot be seen. Those of the same work in Python stand for them."""
        for (entrant, work), calls in self.calls.items():
            pairs = zip(calls, self.calls[lender, work], strict=True)
            self.calls[entrant, work] = [call._replace(least_seconds=same.least_seconds) for call, same in pairs]
