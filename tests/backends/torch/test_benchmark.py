"""Most machines cannot run `benchmarks/gpu.py`, so its parts are tried here, at a tiny size on the CPU."""

from dataclasses import replace

import pytest

from benchmarks import gpu
from nextword.recipes import PRESETS
from tests.conformance import tiny


@pytest.fixture(autouse=True)
def small(monkeypatch):
    recipe = replace(PRESETS["gpt2"], layers=1, width=16, heads=2, context=8, batch_size=2)
    sizes = {"VOCABULARY": 301, "PROMPT": 3, "NEW": 4, "BATCHES": (2,), "WARM_UPS": 0, "REPEATS": 1}
    for name, value in (sizes | {"PRESETS": {"gpt2": recipe}}).items():
        monkeypatch.setattr(gpu, name, value)


def test_each_strategy_is_compared_with_transformers(capsys):
    folder = tiny("gpt2")[3].name
    ours, theirs = gpu.decoding(folder, "torch-cpu"), gpu.peer(folder, "cpu")
    gpu.ratios(ours, theirs)
    printed = capsys.readouterr().out
    for label in gpu.STRATEGIES:
        assert f"| {label} | 2 | {ours[label, 2] / theirs[label, 2]:.2f} |" in printed


def test_training_is_timed(capsys):
    gpu.training("cpu")
    assert capsys.readouterr().out.count("sequences a pass") == 2
