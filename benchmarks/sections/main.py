"""The headline: one model, every engine, every kind of decoding."""

from argparse import Namespace
from dataclasses import replace

from benchmarks import tables, targets
from benchmarks.contest import Contest
from benchmarks.entrants import EVERYONE, FAST, HIGH, LLAMA
from benchmarks.sections import Section
from benchmarks.workloads import Workload, batch_of_16, prefill, sampled


def run(contest: Contest, options: Namespace) -> Section:
    new, long = options.tokens, options.long
    one, batch, reading = sampled(new), batch_of_16(new), prefill(long)
    beam = Workload("Beam 4", new_tokens=new, beams=4)
    score = Workload(f"Score {long}", "score", prompt_tokens=long)
    results = contest.run(
        {
            Workload("Greedy", new_tokens=new): EVERYONE,
            one: EVERYONE,
            replace(one, title="Top-p 0.9", top_p=0.9): EVERYONE,
            beam: [entrant for entrant in EVERYONE if entrant not in LLAMA],  # llama.cpp has no beam search
            batch: EVERYONE,
            replace(one, title=f"{new} after {long}", prompt_tokens=long): EVERYONE,
            reading: EVERYONE,
            score: EVERYONE,
        },
        kl_tokens=long,
    )
    yield tables.table(f"{contest.model}, tokens a second", tables.rates(results))
    yield tables.table("Against the fastest like peer", tables.ratios(results))
    yield tables.table(f"Share of the machine's limit ({tables.limit(results)})", tables.shares(results))
    settings = {(entrant.label, work.title): text for (entrant, work), text in results.settings.items() if text}
    yield tables.table("Settings that were fastest in the warm-up", settings)

    for target, ours, work in [
        (targets.DECODE_HIGH, HIGH, one),
        (targets.DECODE_FAST, FAST, one),
        (targets.BEAM, HIGH, beam),
        (targets.BATCH, HIGH, batch),
        (targets.PREFILL_HIGH, HIGH, reading),
        (targets.SCORE_HIGH, HIGH, score),
        (targets.PREFILL_FAST, FAST, reading),
        (targets.SCORE_FAST, FAST, score),
    ]:
        if rival := results.best_rival(ours, work):
            yield targets.Outcome(target, results.speedup(ours, work, rival), rival.label, results.share(ours, work))
