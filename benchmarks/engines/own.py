"""nextword through its Python interface, with a record of the passes that it runs."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import nextword
from benchmarks import limits
from benchmarks.engines import Engine
from benchmarks.workloads import Workload
from nextword.backends import Outputs, Segment
from nextword.backends.cpu.backend import CpuBackend


class Nextword(Engine):
    def __init__(self, model: str, threads: int | None, precision: str = "high", draft: str | None = None) -> None:
        self.model, self.draft = nextword.load(model, precision=precision, threads=threads), draft
        if draft:
            self.model.companion(draft, draft=True)  # now, or the record would keep every backend that packing it tries
        self.scratch = tempfile.TemporaryDirectory()
        self.passes: list[tuple[CpuBackend, list[Segment]]] = []
        forward = CpuBackend.forward

        def recorded(backend: CpuBackend, segments: Sequence[Segment]) -> Outputs:
            """A microsecond or two for each sequence. The counting waits until the clock has stopped."""
            self.passes.append((backend, [segment._replace(slots=segment.slots.copy()) for segment in segments]))
            return forward(backend, segments)

        CpuBackend.forward = recorded  # on the class, so that a draft's passes count too

    def prepare(self, texts: list[str], work: Workload) -> None:
        if work.prompt_is_read:
            self.model.generate(texts, max_new_tokens=1)  # which leaves it in the cache
        self.passes.clear()

    def costs(self) -> list[limits.Cost]:
        return [limits.cost(backend, segments) for backend, segments in self.passes]

    def generate(self, texts: list[str], work: Workload) -> list[str]:
        strategy = nextword.Sample(top_p=work.top_p) if work.sample else nextword.Greedy()
        if work.beams > 1:
            strategy = nextword.Beam(work.beams)
        if self.draft:
            strategy = nextword.Speculative(self.draft, base=strategy)
        new = work.new_tokens
        results = self.model.generate(texts, max_new_tokens=new, min_new_tokens=new, strategy=strategy, seed=work.seed)
        work.check(sum(len(result.tokens) for result in results))
        return [result.text for result in results]

    def score(self, texts: list[str], work: Workload) -> list[float]:
        return [-math.log(result.perplexity) for result in self.model.score(texts)]

    def evaluate(self, texts: list[str], work: Workload) -> float:
        (file := Path(self.scratch.name, "text.txt")).write_text(*texts, encoding="utf-8")
        return -math.log(nextword.evaluate(self.model, file, task="perplexity").perplexity)

    def embed(self, texts: list[str], work: Workload) -> np.ndarray:
        return self.model.embed(texts)

    def predict(self, texts: list[str], work: Workload) -> list[float]:
        return [found.probabilities["1"] for found in self.model.predict(texts)]

    def tokenize(self, texts: list[str], work: Workload) -> list[int]:
        return self.model.encode(*texts)

    def logits(self, ids: list[int]) -> np.ndarray:
        return self.model.logits(ids)
