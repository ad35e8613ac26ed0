"""Harder conditions: one thread, a nearly full context, and a core that another process keeps busy."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

from benchmarks import tables
from benchmarks.contest import Contest
from benchmarks.entrants import CTRANSLATE, F16, LLAMA, OURS
from benchmarks.sections import Section
from benchmarks.workloads import prefill, sampled
from nextword.checkpoint import open_checkpoint


def run(contest: Contest, options: Namespace) -> Section:
    contest, one = contest.brief(), sampled(options.tokens)
    results = contest.but(threads=1).run({one: OURS + LLAMA, prefill(options.long): OURS + LLAMA + CTRANSLATE})
    note = "Here and below, the peers that are far behind at a workload are left out of it."
    yield tables.summary(f"{contest.model} on one thread", results, note)

    length = min(2 * options.long, open_checkpoint(contest.model).spec.context) - options.tokens
    late = replace(one, title=f"Sampled after {length}", prompt_tokens=length, prompt_is_read=True)
    note = "Each engine has read the prompt before the clock starts, and runs its last token again."
    yield tables.summary(f"{contest.model} late in its context", contest.run({late: OURS + LLAMA}), note)

    # With a thread on every core llama.cpp may crawl, so the call is short. Its best is to leave a core free.
    busy = replace(sampled(max(2, options.tokens // 2)), busy=True)
    unaware = replace(F16, most_calls=1)
    aware = [replace(each, label=f"{each.label}, a thread fewer", make=partial(each.make, spare=1)) for each in LLAMA]
    results = contest.but(threads=None).run({busy: [*OURS, unaware, *aware]})
    note = (
        f"{busy.new_tokens} tokens, while another process spins. The thread counts are the defaults, which for "
        "llama.cpp's own programs is one for each physical core. The machine is measured while it is quiet."
    )
    yield tables.summary(f"{contest.model} beside a busy process", results, note)
