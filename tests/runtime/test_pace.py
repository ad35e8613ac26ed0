import time

import pytest

from nextword.runtime import Engine
from nextword.runtime.pace import STALE, Pace
from tests.tables import Summing, backend_of, random_table


def test_each_number_of_guesses_is_tried_and_tried_again_later():
    times = Pace()
    times.record(0, 0.005)
    times.record(1, 0.006)
    assert times.seconds() == [0.005, 0.006, 0, 0]
    for _ in range(STALE):
        times.record(0, 0.005)
    assert times.seconds() == [0.005, 0, 0, 0]


def test_one_slow_pass_moves_an_estimate_only_a_little():
    times = Pace()
    for seconds in 0.005, 0.5:
        times.record(0, seconds)
    assert times.seconds()[0] < 0.006


def test_a_machine_that_slows_down_does_not_make_another_number_look_better():
    times = Pace()
    for guesses, seconds in [(0, 0.005), (1, 0.006), *[(1, 0.012)] * 25]:
        times.record(guesses, seconds)
    assert times.seconds()[:2] == pytest.approx([0.010, 0.012], rel=0.01)


def test_a_small_model_makes_no_guesses():
    times = Pace()
    times.record(0, 0.0002)
    assert times.seconds() == []


@pytest.mark.parametrize(("on_cpu", "samples", "guesses"), [(True, 1, True), (False, 1, False), (True, 2, False)])
def test_only_a_lone_stream_on_a_cpu_guesses(on_cpu, samples, guesses):
    model = random_table(0, size=5, depth=3, stop=None).model(slots=10**5, kind=Summing)
    Engine.__init__(model._parts.engine, backend_of(model), 1, on_cpu)
    backend_of(model).before_pass = lambda: time.sleep(0.002)
    model.generate([1], samples=samples, max_new_tokens=30, seed=0)
    assert (max(backend_of(model).passes) > samples) == guesses
