"""The same generating through Python, the command line and HTTP; and every other job against transformers."""

import asyncio
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks import convert, tables, targets
from benchmarks.client import Server, post, running_server
from benchmarks.contest import Contest
from benchmarks.engines.http import Http, OpenAi, completion
from benchmarks.engines.programs import Command
from benchmarks.entrants import HIGH, TRANSFORMERS, Entrant
from benchmarks.prompts import Prompts
from benchmarks.results import Results
from benchmarks.sections import Section
from benchmarks.workloads import Workload, batch_of_16, sampled

PYTHON = replace(HIGH, label="Python")
COMMAND = Entrant("The command, start to exit", "high", Command)
HTTP = Entrant("HTTP", "high", Http)
STREAMED = Entrant("HTTP, streamed", "high", partial(Http, stream=True))
OPENAI = Entrant("HTTP, streamed to the `openai` package", "high", OpenAi)


def run(contest: Contest, options: Namespace) -> Section:
    if HIGH.name in contest.engines:
        yield from _generating(contest, options)
        yield _waiting(contest, options)
        yield _other_jobs(contest, options)


def _generating(contest: Contest, options: Namespace) -> Section:
    one, batch = sampled(options.tokens), batch_of_16(options.tokens)
    results = contest.run({work: [PYTHON, COMMAND, HTTP, STREAMED, OPENAI] for work in (one, batch)})
    for (entrant, work), calls in results.calls.items():
        if [call.answer for call in calls] != [call.answer for call in results.calls[PYTHON, work]]:
            raise RuntimeError(f"{work.title}: {entrant.label} gave other texts than Python")
    results.lend_limits(PYTHON)
    note = (
        "At `high`. Over HTTP a batch is 16 clients at once, on the server's cores. Every way gave the same texts. "
        f"The limit is {tables.limit(results)}, for the passes that Python ran."
    )
    yield tables.table(f"{contest.model} by interface, tokens a second", tables.against(PYTHON, results), note)
    for way, title in (HTTP, targets.HTTP.title), (STREAMED, f"{targets.HTTP.title}, streamed"):
        ratio, share = results.speedup(way, batch, PYTHON), results.share(way, batch)
        yield targets.Outcome(targets.HTTP._replace(title=title), ratio, "our own batch of 16", share)


def _waiting(contest: Contest, options: Namespace) -> str:
    prompts, waits = contest.prompts(), defaultdict(list)
    with running_server(contest.model, "--threads", contest.threads) as server:
        _, *rounds = (asyncio.run(_waits(server, prompts, options)) for _ in range(1 + contest.rounds))
    for seconds in rounds:
        for title, wait in seconds.items():
            waits[title, "Milliseconds"].append(1000 * wait)
    return tables.table("Waiting for the server", {key: tables.figure(values) for key, values in waits.items()})


async def _waits(server: Server, prompts: Prompts, options: Namespace) -> dict[str, float]:
    def ask(prompt: str, new: int) -> asyncio.Task:
        return asyncio.create_task(post(server, completion(prompt, new, stream=True)))

    length = options.long * 7 // 4
    long, short, single, *sixteen = prompts.take(length), *(prompts.take(16) for _ in range(18))
    alone = await ask(single, 2)
    crowd = await asyncio.gather(*(ask(prompt, 8) for prompt in sixteen))
    stream = ask(short, options.tokens)
    await asyncio.sleep(0.03)  # until it flows
    beside, pauses = await ask(long, 1), [later - earlier for earlier, later in pairwise((await stream).arrivals)]
    return {
        "First token, one client": alone.arrivals[0],
        "First token, the median of 16 clients at once": np.median([reply.arrivals[0] for reply in crowd]),
        f"First token after a prompt of {length} tokens, beside a stream": beside.arrivals[0],
        "That stream's longest pause": max(pauses, default=np.nan),
    }


def _other_jobs(contest: Contest, options: Namespace) -> str:
    many, long = max(2, options.long // 8), options.long
    sizes = {
        "score": [(1, 24), (many, 24)],
        "evaluate": [(1, long // 4), (1, 3 * long)],
        "predict": [(1, 24), (many, 24)],
        "embed": [(1, 24), (many, 24)],
        "tokenize": [(1, 24), (1, 100 * long)],
    }
    works = [
        Workload(f"`{call}`, {texts} × {length:,} tokens", call, prompt_tokens=length, batch=texts)
        for call, pairs in sizes.items()
        for texts, length in pairs
    ]
    classifying = contest.brief().but(model=convert.classifier(contest.model))
    results = classifying.run({work: [HIGH, TRANSFORMERS] for work in works})
    cells = {(title, label): text for (label, title), text in tables.rates(results).items()}
    for work in works:
        cells[work.title, "Ratio"] = tables.times(results.speedup(HIGH, work, TRANSFORMERS))
        cells[work.title, "Share of the limit"] = tables.percent(results.share(HIGH, work))
        cells[work.title, "Largest gap"] = _largest_gap(results, work)
    note = (
        f"In Python, on {contest.model} with a random head of two classes. transformers gets batches of 32 that need "
        "no padding, and its `tokenizers` does the tokenizing. The gap is between the two sides' mean "
        f"log-probabilities, probabilities, vectors or ids. The limit is {tables.limit(results)}."
    )
    return tables.table("Other jobs, tokens a second", cells, note)


def _largest_gap(results: Results, work: Workload) -> str:
    pairs = zip(results.calls[HIGH, work], results.calls.get((TRANSFORMERS, work), []), strict=False)
    gaps = [np.abs(np.subtract(ours.answer, theirs.answer)).max() for ours, theirs in pairs]
    return f"{max(gaps):.2g}" if gaps else ""
