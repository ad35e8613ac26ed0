"""A whole command against a transformers script, and the first command that a user ever runs."""

import os
import tempfile
from argparse import Namespace
from dataclasses import replace
from statistics import median
from unittest.mock import patch

from benchmarks import tables, targets, worker
from benchmarks.contest import Contest
from benchmarks.engines.programs import Command, Script
from benchmarks.entrants import HIGH, TRANSFORMERS
from benchmarks.sections import Section
from benchmarks.workloads import Workload

WARM = replace(HIGH, label="nextword, warm", make=Command)
SCRIPT = replace(TRANSFORMERS, label="a transformers script", make=Script, rival_of=WARM, most_calls=3)
WORK = Workload("Whole command", new_tokens=20, sample=True, top_p=0.9)


def run(contest: Contest, options: Namespace) -> Section:
    results = contest.run({WORK: [WARM, SCRIPT]})
    calls = {entrant.label: each for (entrant, _), each in results.calls.items()}
    if WARM.label in calls:
        calls["nextword, the first time"] = [_cold(contest)]
    cells = {}
    for label, each in calls.items():
        cells[label, "Seconds"] = tables.figure([call.seconds for call in each])
        cells[label, "Peak MB"] = tables.figure([call.peak_bytes / 1e6 for call in each])
    note = "The first time, nextword's store is empty and it compiles and packs. That may take at most a minute."
    yield tables.table(f"A whole command, 20 tokens of {contest.model}", cells, note)

    if ratio := results.speedup(WARM, WORK, SCRIPT):
        ours, theirs = (median(call.peak_bytes for call in calls[entrant.label]) for entrant in (WARM, SCRIPT))
        yield targets.Outcome(targets.COMMAND_TIME, ratio, SCRIPT.label)
        yield targets.Outcome(targets.COMMAND_MEMORY, theirs / ours, SCRIPT.label)


def _cold(contest: Contest) -> worker.Call:
    with (
        tempfile.TemporaryDirectory() as empty,
        patch.dict(os.environ, NEXTWORD_CACHE=empty),
        worker.Worker() as process,
    ):
        process.run(worker.load, Command, contest.model, contest.threads)
        return process.run(worker.measure, WORK, [contest.prompts().take(WORK.prompt_tokens)])
