"""Each engine behind the same calls, which start from text as a user's would.

An engine is made from a model's name and a thread count. Its calls take a list of texts and a `Workload`:

    generate   the continuations
    score      each text's mean log-probability
    evaluate   that of one text of any length, read in windows that move on by half the context
    embed      each text's mean hidden state
    predict    each text's probability of the second class
    tokenize   the ids of one text

Libraries are imported where they are used, since each engine has a process to itself.
"""

from benchmarks.limits import Cost
from benchmarks.workloads import Workload


class Engine:
    setting = ""  # one of `settings`
    peak_bytes = 0  # in the last call, if that ran a whole program

    def settings(self, work: Workload) -> list[str]:
        """Rival ways to do the work, of which the warm-up keeps the fastest."""
        return []

    def prepare(self, texts: list[str], work: Workload) -> None:
        """What comes before the clock starts."""

    def costs(self) -> list[Cost]:
        """Of each forward pass in the last call, where they can be seen."""
        return []
