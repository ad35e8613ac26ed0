"""The decoding strategies side by side, on one prompt."""

import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise
from statistics import fmean

from nextword.api.generation import Generation
from nextword.api.model import Model, loaded
from nextword.api.settings import Settings
from nextword.api.sources import Name, Prompt
from nextword.decoding import Beam, Contrastive, Exhaustive, Greedy, Sample, Speculative, Strategy
from nextword.decoding.speculative import LOOKUP
from nextword.errors import NextwordError, check_number
from nextword.runtime import Job, scheduler

Jobs = list[Job[list[Generation]]]

NEW_TOKENS, SAMPLES = 40, 5
MOST_SAMPLES = 1000  # variety looks at every pair
BUDGET = 500  # model calls for exhaustive search: about a second of GPT-2


@dataclass(frozen=True)
class Comparison:
    """One strategy's showing. If it could not run, `skipped` says why and the rest is None."""

    name: str
    strategy: Strategy
    text: str | None = None  # the first sample
    tokens: list[int] | None = None  # of the first sample
    logprobs: list[float] | None = None
    mean_logprob: float | None = None  # over the tokens of all samples
    repetition: float | None = None
    variety: float | None = None
    tokens_per_second: float | None = None  # of the first sample, alone
    statistics: dict[str, float] = field(default_factory=dict)  # of the first sample, such as acceptance_rate
    skipped: str | None = None


def compare(
    model: Model | Name,
    prompt: Prompt,
    *,
    draft: Model | Name = LOOKUP,
    amateur: Model | Name | None = None,
    max_new_tokens: int = NEW_TOKENS,
    samples: int = SAMPLES,
    seed: int | None = None,
) -> list[Comparison]:
    """Continue a prompt with each strategy, and measure the results. Contrastive decoding needs an `amateur`."""
    check_comparison(max_new_tokens, samples, seed)
    rows = []
    for step in comparing(loaded(model), prompt, draft, amateur, max_new_tokens, samples, seed):
        if isinstance(step, Comparison):
            rows.append(step)
        else:
            _finish(step)
    return rows


def comparing(
    model: Model,
    prompt: Prompt,
    draft: Model | Name,
    amateur: Model | Name | None,
    max_new_tokens: int,
    samples: int,
    seed: int | None,
) -> Iterator[Jobs | Comparison]:
    """`compare` step by step, for a caller that must not block: rows, and jobs to finish before the next step."""
    strategies: dict[str, Strategy] = {
        "greedy": Greedy(),
        "beam": Beam(4),
        "exhaustive": Exhaustive(budget=BUDGET),
        "temperature": Sample(temperature=0.7),
        "top-k": Sample(top_k=min(40, max(2, model.vocabulary // 2))),  # 40 would not filter a small table
        "top-p": Sample(top_p=0.9),
        "min-p": Sample(min_p=0.1),
        "speculative": Speculative(draft, Sample(top_p=0.9)),
    }
    if amateur is not None:
        strategies["contrastive"] = Contrastive(amateur)
    # Load every model and let it read the prompt now, or the first strategy would pay for what the others find cached.
    yield (jobs := generation_jobs(model, prompt, Settings(max_new_tokens=1)))
    if not jobs[0].result()[0].tokens:
        raise NextwordError(f"The prompt fills the context of {model.name} ({model.context} tokens). Shorten it.")
    for strategy in strategies.values():
        if (companion := model._companion_of(strategy)) is not None:
            yield generation_jobs(companion, prompt, Settings(max_new_tokens=1, truncate=True))
    seed = secrets.randbits(64) if seed is None else seed
    for name, strategy in strategies.items():
        yield from _measure(model, prompt, name, strategy, max_new_tokens, samples, seed)


def generation_jobs(model: Model, prompt: Prompt, settings: Settings) -> Jobs:
    [request] = model._requests([prompt], settings)
    return [request.job(task) for task in request.tasks()]


def check_comparison(max_new_tokens: int, samples: int, seed: int | None) -> None:
    check_number("max_new_tokens", max_new_tokens, 1, whole=True)
    check_number("samples", samples, 2, MOST_SAMPLES, whole=True)
    Settings(seed=seed)


def repetition(tokens: Sequence[int]) -> float:
    """The share of runs of three tokens that have occurred before in the same text."""
    runs = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


def variety(samples: Sequence[Sequence[int]]) -> float:
    """The mean Jaccard distance between two samples' sets of adjacent tokens: 0 if alike, 1 if they share none."""
    pairs = [set(pairwise([None, *tokens])) for tokens in samples]  # None marks the start, so one token is a pair
    return fmean([1 - len(one & other) / len(one | other) for one, other in combinations(pairs, 2)] or [0])


def _finish(jobs: Jobs) -> None:
    with scheduler.submitted(jobs):
        scheduler.wait(lambda: all(job.done for job in jobs))


def _measure(
    model: Model, prompt: Prompt, name: str, strategy: Strategy, most: int, samples: int, seed: int
) -> Iterator[Jobs | Comparison]:
    settings = Settings(strategy=strategy, max_new_tokens=most, seed=seed)
    started = time.perf_counter()
    yield (jobs := generation_jobs(model, prompt, settings))
    seconds = time.perf_counter() - started
    try:
        [first] = jobs[0].result()
    except NextwordError:
        if not isinstance(strategy, Exhaustive):
            raise
        reason = f"A search of {most} tokens needs more than {BUDGET} model calls. Ask for fewer tokens."
        yield Comparison(name, strategy, skipped=reason)
        return
    if not strategy.ranks and strategy.most_results > 1:  # the others would give the same text every time
        yield (jobs := generation_jobs(model, prompt, replace(settings, samples=samples)))
    results = [result for job in jobs for result in job.result()]
    yield Comparison(
        name,
        strategy,
        first.text,
        first.tokens,
        first.logprobs,
        mean_logprob=fmean(logprob for result in results for logprob in result.logprobs),
        repetition=fmean(repetition(result.tokens) for result in results),
        variety=variety([result.tokens for result in results]),
        tokens_per_second=len(first.tokens) / seconds,
        statistics=first.statistics,
    )
