"""What the figures rest on. Nothing here is timed."""

import random

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks import chart, limits, tables, targets
from benchmarks.engines.own import Nextword
from benchmarks.entrants import CT2, CT2_INT8, F16, HIGH
from benchmarks.prompts import Prompts
from benchmarks.results import Results
from benchmarks.worker import Call
from benchmarks.workloads import Workload, sampled
from nextword.backends import Segment
from nextword.backends.cpu.backend import CpuBackend
from nextword.errors import NextwordError
from tests.tiny import save_tiny_model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    save_tiny_model(folder, "llama")
    return folder


@pytest.fixture
def engine(folder, monkeypatch):
    monkeypatch.setattr(CpuBackend, "forward", CpuBackend.forward)  # puts back what the engine wraps
    return Nextword(str(folder), 1)


def results_of(seconds, work):
    return Results({(entrant, work): [Call(each, None, 0, 0)] for entrant, each in seconds.items()})


def test_a_pass_costs_what_counting_row_by_row_gives(engine):
    spec, backend = engine.model._parts.spec, engine.model._parts.engine.backend
    segments = [
        Segment([1, 2, 3], np.array([0, 1, 2, 3, 4]), 2),
        Segment([4], np.array([0, 1, 5]), 1),
        Segment([5, 6], np.array([6, 7]), 1, "hidden"),
    ]
    sizes = {name: 2 * np.prod(shape) for name, shape in spec.shapes().items() if len(shape) == 2}
    last_layer = sum(sizes[f"{spec.layers - 1}.{name}.weight"] for name in ("out", "up", "down"))
    blocks, operations = sum(size for name, size in sizes.items() if name[0].isdigit()), 0
    for tokens, slots, outputs, wants, *_ in segments:
        for position in range(len(slots) - len(tokens), len(slots)):
            operations += blocks - last_layer + (position + 1) * spec.layers * spec.heads * 4 * spec.head_width
            if position >= len(slots) - outputs:
                operations += last_layer + (wants == "scores") * sizes["tokens.weight"]
    slot_bytes = backend.space.cache.nbytes // len(backend.space.cache)
    assert limits.cost(backend, segments) == (backend.network.weight_bytes + 8 * slot_bytes, operations)


def test_each_pass_is_bound_by_the_slower_of_memory_and_arithmetic():
    passes = [limits.Cost(bytes=30, operations=100), limits.Cost(bytes=10, operations=500)]
    assert limits.Machine(bandwidth=10, arithmetic=100).least_seconds(passes) == 3 + 5


def test_a_prompt_that_was_read_before_the_clock_is_not_run_again(engine):
    text, work = ["the quick brown fox jumps over the lazy dog " * 3], Workload("", new_tokens=2, prompt_is_read=True)
    engine.prepare(text, work)
    engine.generate(text, work)
    rows = sum(len(segment.tokens) for _, segments in engine.passes for segment in segments)
    assert 0 < rows < len(engine.model.encode(*text)) / 2


def test_the_passes_of_a_draft_are_counted(engine, folder):
    engine.draft = str(folder)
    engine.generate(["I like"], sampled(8))
    assert len({backend for backend, _ in engine.passes}) == 2


@pytest.mark.parametrize("opening", [1, 3])
def test_prompts_have_their_length_and_an_opening_of_their_own_until_the_book_has_none_left(folder, tmp_path, opening):
    words = random.Random(0).choices(["the", "tea", "and", "you", "while", "“naïve”", "one,", "dog;"], k=200)
    (book := tmp_path / "book.txt").write_text("\n".join(words), encoding="utf-8")
    prompts, taken = Prompts(book, folder / "tokenizer.json", opening), []
    with pytest.raises(SystemExit, match="run out"):
        while True:
            taken.append(prompts.take(20))
    ids = list(map(prompts.encode, taken))
    assert {len(each) for each in ids} == {20}
    assert len({tuple(each[:opening]) for each in ids}) == len(ids) > 2
    assert all(text in " " + " ".join(words * 2) for text in taken)


def test_a_ratio_is_to_the_fastest_peer_of_like_precision():
    results = results_of({HIGH: 1, CT2: 4, F16: 3, CT2_INT8: 0.5}, sampled(8))
    assert tables.ratios(results) == {("nextword high", "Sampled"): "3.00x llama.cpp F16"}


def test_the_chart_reads_the_table_that_is_printed():
    results = results_of({HIGH: 0.005, F16: 0.1}, Workload("Greedy", new_tokens=8))
    page = tables.table("gpt2", tables.rates(results))
    assert chart.medians(page) == {("nextword high", "Greedy"): 1600, ("llama.cpp F16", "Greedy"): 80}


@pytest.mark.parametrize(("ratio", "verdict"), [(1.49, "**neither**"), (1.5, "the floor"), (2, "the target")])
def test_an_outcome_is_judged_by_its_floor_and_target(ratio, verdict):
    assert f"| {verdict} |" in targets.table([targets.Outcome(targets.DECODE_HIGH, ratio, "a peer")])


def test_a_section_that_fails_costs_neither_its_own_tables_nor_the_other_sections(monkeypatch, capsys):
    def failing(contest, options):
        yield "the first table"
        raise NextwordError("the cause")

    def working(contest, options):
        yield targets.Outcome(targets.BEAM, 5, "a peer")

    monkeypatch.setattr(command, "SECTIONS", {"failing": failing, "working": working})
    monkeypatch.setattr("sys.argv", ["benchmarks", "--engines", "high", "--text", __file__])
    assert command.report(command.read_options()) == ["failing"]
    out, err = capsys.readouterr()
    assert "the first table" in out and "| a peer | 5.00x |" in out and "the cause" in err
