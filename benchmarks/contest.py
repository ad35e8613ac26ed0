"""Time entrants on workloads in interleaved rounds, so that a machine's drift falls on all alike."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import convert, limits, worker
from benchmarks.entrants import TRANSFORMERS, Entrant
from benchmarks.prompts import Prompts
from benchmarks.results import Results
from benchmarks.worker import Worker
from benchmarks.workloads import Workload
from nextword.backends.cpu.threads import team_size


@dataclass(frozen=True)
class Contest:
    model: str
    book: Path
    threads: int | None  # None leaves it to each engine
    rounds: int
    engines: list[str]  # the names of the entrants that may take part
    opening: int = 1  # as in `Prompts`

    def but(self, **changes: object) -> Contest:
        return replace(self, **changes)

    def brief(self) -> Contest:
        """For what is no headline."""
        return self.but(rounds=self.rounds // 2 + 1)

    def prompts(self) -> Prompts:
        return Prompts(self.book, convert.folder(self.model) / "tokenizer.json", self.opening)

    def run(self, races: dict[Workload, list[Entrant]], kl_tokens: int = 0) -> Results:
        races = {work: [each for each in entrants if each.name in self.engines] for work, entrants in races.items()}
        results = Results({(entrant, work): [] for work, entrants in races.items() for entrant in entrants})
        prompts = self.prompts()

        def fresh(work: Workload) -> list[str]:
            return [prompts.take(work.prompt_tokens) for _ in range(work.batch)]

        with ExitStack() as stack:
            workers = {entrant: stack.enter_context(Worker()) for entrant, _ in results.calls}
            for entrant, process in workers.items():
                _note(f"Loading {self.model} in {entrant.label}")
                process.run(worker.load, entrant.make, self.model, self.threads)
            if kl_tokens:
                results.kl = self._fidelity(workers, prompts.encode(prompts.take(kl_tokens)))
            for work, entrants in races.items():
                _note(f"Warming up: {work.title}")
                texts = fresh(work)
                results.settings |= {(each, work): workers[each].run(worker.warm_up, work, texts) for each in entrants}

            yardstick = stack.enter_context(Worker())
            for turn in range(self.rounds if workers else 0):
                _note(f"Round {turn + 1} of {self.rounds}")
                results.machines.append(machine := yardstick.run(limits.measure, team_size(self.threads)))
                for work, entrants in races.items():
                    task = replace(work, seed=turn), fresh(work)
                    for entrant in entrants[::-1] if turn % 2 else entrants:
                        if _joins(entrant, work, turn, results):
                            call = workers[entrant].run(worker.measure, *task, results.settings[entrant, work], machine)
                            results.calls[entrant, work].append(call)
        return results

    def _fidelity(self, workers: dict[Entrant, Worker], ids: list[int]) -> dict[Entrant, float]:
        _note("Measuring fidelity")
        with Worker() as process:
            process.run(worker.load, TRANSFORMERS.make, self.model, self.threads)
            reference = process.run(worker.logits, ids)
        return {entrant: mean_kl(reference, process.run(worker.logits, ids)) for entrant, process in workers.items()}


def _joins(entrant: Entrant, work: Workload, turn: int, results: Results) -> bool:
    """A peer that is far behind another of its kind would take most of the run, so it joins every third round."""
    if len(results.calls[entrant, work]) == entrant.most_calls:
        return False
    if turn % 3 == 0 or entrant.rival_of is None:
        return True
    best = results.best_rival(entrant.rival_of, work)
    return results.seconds(entrant, work) < max(1.0, 1.3 * results.seconds(best, work))


def mean_kl(reference: np.ndarray, logits: np.ndarray) -> float:
    """KL(reference ‖ logits) in nats, averaged over positions."""
    total = 0.0
    for pair in zip(reference, logits, strict=True):
        rows = np.array(pair, np.float64)
        rows -= rows.max(axis=1, keepdims=True)
        p, q = rows - np.log(np.exp(rows).sum(axis=1, keepdims=True))
        total += float((np.exp(p) * (p - q)).sum())
    return total / len(reference)


def _note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
