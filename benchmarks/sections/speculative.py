"""Drafts, against our own decoding without one."""

from argparse import Namespace
from functools import partial

from benchmarks import convert, tables, targets
from benchmarks.contest import Contest
from benchmarks.engines.own import Nextword
from benchmarks.entrants import Entrant
from benchmarks.sections import Section
from benchmarks.workloads import sampled


def run(contest: Contest, options: Namespace) -> Section:
    plain, work = Entrant("no draft", "high", Nextword), sampled(options.tokens)
    drafts = [Entrant(f"`--draft {name}`", "high", partial(Nextword, draft=name)) for name in (options.draft, "self")]
    useless = partial(Nextword, draft=convert.untrained(options.draft))
    untrained = Entrant(f"an untrained {options.draft}", "high", useless, most_calls=2)

    results = contest.but(model=options.target).run({work: [plain, *drafts, untrained]})
    note = f"At `high`. The limit is {tables.limit(results)}, and counts the draft's passes too."
    yield tables.table(f"{options.target} with a draft, tokens a second", tables.against(plain, results), note)
    for draft in drafts:
        target = targets.DRAFT._replace(title=f"{draft.label}, sampled")
        yield targets.Outcome(target, results.speedup(draft, work, plain), plain.label, results.share(draft, work))
