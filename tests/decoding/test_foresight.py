import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nextword
from nextword import Greedy, Sample, Speculative
from nextword.decoding.foresight import MOST_TOKENS, REMEMBERED, Foresight
from nextword.decoding.seam import Scores
from nextword.decoding.stopping import Stopping
from tests.tables import Summing, backend_of, random_table, teams_of
from tests.tiny import save_tiny_model

FREE = [1.0, 1.0, 1.0, 1.0]
CHAIN = random_table(0, size=5, depth=3, stop=None)


def paced(model, seconds):
    model._parts.engine.pass_seconds = lambda: seconds
    return model


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    save_tiny_model(folder := tmp_path_factory.mktemp("model"), "llama")
    return paced(nextword.load(folder), []), paced(nextword.load(folder), FREE)


@settings(max_examples=30)
@given(
    strategy=st.sampled_from(
        [Greedy(), Sample(), Sample(0.3), Sample(top_k=3), Sample(top_p=0.5), Speculative("lookup")]
    ),
    extras=st.sampled_from([{}, {"repetition_penalty": 1.5}, {"stop": ["e"]}, {"alternatives": 3, "trace": True}]),
    seed=st.integers(0, 99),
    length=st.integers(1, 200),
)
def test_guesses_change_nothing_in_a_result(pair, strategy, extras, seed, length):
    plain, guessed = (
        model.generate([seed, 5, 7], strategy=strategy, seed=seed, max_new_tokens=length, **extras) for model in pair
    )
    assert guessed == plain


@pytest.mark.parametrize("base", [Greedy(), Sample()])
def test_a_drafts_guesses_save_its_passes_and_change_nothing(base):
    drafts = [paced(CHAIN.model(cost=0.1, kind=Summing), seconds) for seconds in ([], FREE)]
    plain, guessed = (
        CHAIN.model().generate([1], strategy=Speculative(draft, base, 6), seed=0, max_new_tokens=140, trace=True)
        for draft in drafts
    )
    assert guessed == plain
    assert len(backend_of(drafts[1]).passes) < 0.8 * len(backend_of(drafts[0]).passes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("temperature", [1e-299, 20, 1e299])
def test_guesses_are_made_at_any_temperature(temperature):
    model = paced(CHAIN.model(kind=Summing), FREE)
    model.generate([1], strategy=Sample(temperature), seed=0, max_new_tokens=100)
    assert len(backend_of(model).passes) < 100


def test_what_is_remembered_does_not_grow_with_the_text():
    foresight = Foresight(None, Stopping(10), None, 1, 0)
    for token in range(3 * MOST_TOKENS):
        foresight._remember([token, 0], [Scores(np.zeros(5), 0, teams_of(np.full(5, 0.2)))] * 2)
    assert (len(foresight._after), len(foresight._after[0])) == (MOST_TOKENS, REMEMBERED)


def test_a_draft_guesses_nothing_past_its_context():
    draft = paced(CHAIN.model(slots=40, kind=Summing), FREE)
    draft._parts.engine.context = backend_of(draft).context = 12
    lengths, forward = [], backend_of(draft).forward
    backend_of(draft).forward = lambda segments: lengths.extend(len(s.slots) for s in segments) or forward(segments)
    CHAIN.model().generate([1], strategy=Speculative(draft, Greedy(), 8), max_new_tokens=30)
    assert max(lengths) == 12


@pytest.mark.parametrize("strategy", [Greedy(), Sample()])
def test_right_guesses_save_passes(strategy):
    model = paced(CHAIN.model(kind=Summing), FREE)
    model.generate([1], strategy=strategy, seed=0, max_new_tokens=60)
    assert 30 <= len(backend_of(model).passes) < 45


def test_guesses_leave_no_copies_of_a_long_text_behind():
    def peak(seconds):
        model = paced(CHAIN.model(kind=Summing), seconds)
        tracemalloc.start()
        model.generate([1] * 600, strategy=Sample(), seed=0, max_new_tokens=400)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(FREE) < 1.3 * peak([])


@pytest.mark.parametrize(("seconds", "rows"), [([1, 3, 5, 7], 1), ([1, 1, 5, 7], 2), ([1, 3, 5, 1], 4), ([], 1)])
def test_only_rows_that_pay_are_added(seconds, rows):
    model = paced(CHAIN.model(kind=Summing), seconds)
    model.generate([1], strategy=Sample(), seed=0, max_new_tokens=40)
    assert np.max(backend_of(model).passes) == rows
