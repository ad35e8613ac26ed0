"""Whether time grows faster than the work. The model is tiny, so that its arithmetic hides nothing."""

from argparse import Namespace
from dataclasses import replace

from benchmarks import convert, tables
from benchmarks.contest import Contest
from benchmarks.engines.http import Http
from benchmarks.entrants import HIGH, Entrant
from benchmarks.sections import Section
from benchmarks.workloads import Workload

HTTP = Entrant("HTTP", "high", Http)


def run(contest: Contest, options: Namespace) -> Section:
    if HIGH.name not in contest.engines:
        return
    texts, tokens = max(2, options.long // 5), 4 * options.long
    generating = Workload(f"`generate`, {texts} prompts", new_tokens=16, sample=True, batch=texts)
    serving = Workload("HTTP, 12 clients", new_tokens=32, sample=True, batch=12)  # a server admits 128
    many = [Workload(f"`{call}`, {texts} texts", call, batch=texts) for call in ("score", "embed", "predict")]
    long = [Workload(f"`{call}`, {tokens:,} tokens", call, tokens) for call in ("score", "evaluate", "tokenize")]

    tiny, cells = convert.tiny(contest.book), {}
    for model, entries in [
        (tiny, {generating: HIGH, serving: HTTP}),
        (convert.classifier(tiny), dict.fromkeys(many + long, HIGH)),
    ]:
        races = {size: [entrant] for work, entrant in entries.items() for size in (work, _tenfold(work))}
        # Its vocabulary has too few words for thousands of prompts to differ in their first token.
        results = contest.but(model=model, opening=4).run(races)
        for work, entrant in entries.items():
            large = _tenfold(work)
            for column, size in ("Milliseconds", work), ("For ten times as many", large):
                calls = results.calls[entrant, size]
                cells[work.title, column] = tables.figure([1000 * call.seconds for call in calls])
            cells[work.title, "Growth"] = tables.times(results.seconds(entrant, large) / results.seconds(entrant, work))
            cells[work.title, "Its share of the limit"] = tables.percent(results.share(entrant, large))
    note = "The `tiny` model at `high`. Time should grow about tenfold, or less."
    yield tables.table("Ten times the work", cells, note)


def _tenfold(work: Workload) -> Workload:
    """Ten times the texts, or one text that is ten times as long."""
    field = "batch" if work.batch > 1 else "prompt_tokens"
    return replace(work, title=f"ten times {work.title}", **{field: 10 * getattr(work, field)})
