from types import SimpleNamespace

import numpy as np
import pytest

import nextword
from nextword.backends.cpu import hints, loading
from nextword.backends.cpu.records import REACH
from tests.tables import backend_of
from tests.tiny import save_tiny_model


@pytest.mark.parametrize("quicker", [0, REACH])
def test_the_quicker_way_is_chosen_though_it_is_stalled_at_times(monkeypatch, quicker):
    now, reach, stalls = [0.0], np.array([REACH]), iter([50, 0, 0] * hints.ROUNDS)

    def forward(segments):
        now[0] += 1 + next(stalls) if reach[0] == quicker else 1.1

    monkeypatch.setattr(hints, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    assert hints.fastest_reach(SimpleNamespace(forward=forward, network=SimpleNamespace(reach=reach))) == quicker


def test_the_choice_is_kept_with_the_packed_weights(tmp_path, monkeypatch):
    save_tiny_model(tmp_path, "gpt2")
    for choice in 0, REACH:
        monkeypatch.setattr(loading, "fastest_reach", lambda _, choice=choice: choice)
        assert backend_of(nextword.load(tmp_path)).network.reach[0] == 0
