import math
from functools import partial

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from nextword import Beam, Exhaustive, NextwordError
from tests.tables import Listed, all_sequences, backend_of, random_table, settings, tables

pytestmark = pytest.mark.filterwarnings("error")


def assert_best(table, options, strategy, samples):
    """Sequences that tie may come in either order, since their totals are rounded."""
    sequences = all_sequences(table, [], options)
    scores = {new: math.log(p) / len(new) ** strategy.length_penalty for new, p in sequences.items()}
    if not scores:
        with pytest.raises(NextwordError, match=r"No token is left|budget"):
            table.model().generate(strategy=strategy, **options)
        return
    results = table.model().generate(strategy=strategy, samples=samples, **options)
    expected = pytest.approx(sorted(scores.values(), reverse=True)[:samples], rel=1e-5, abs=1e-5)
    assert [scores[tuple(result.tokens)] for result in results] == expected
    assert [result.score for result in results] == expected
    assert len({tuple(result.tokens) for result in results}) == len(results)


@pytest.mark.parametrize(
    ("length_penalty", "text", "probability", "score"),
    [(1, "coffee like cold water", 0.03575, -0.66624), (0, "", 0.15, math.log(0.15))],
)
def test_the_best_of_the_coffee_table(coffee, length_penalty, text, probability, score):
    result = coffee.generate(strategy=Exhaustive(length_penalty), max_new_tokens=5)
    assert (result.text, result.tokens[-1], result.finish_reason) == (text, 1, "stop")
    assert (math.exp(sum(result.logprobs)), result.score) == pytest.approx((probability, score), abs=1e-5)


@pytest.mark.parametrize("length_penalty", [-1, 0, 0.6, 1, 2])
@given(tables(), settings(), st.integers(1, 6))
def test_it_equals_brute_force(length_penalty, table, options, samples):
    assert_best(table, options, Exhaustive(length_penalty), samples)


def test_a_small_budget_gives_the_right_answer_or_a_refusal():
    answered = []

    @hypothesis_settings(max_examples=200)
    @given(st.integers(0, 999), st.booleans(), st.integers(1, 8), st.sampled_from([-1, 0, 1, 2]), st.integers(1, 3))
    def check(seed, coarse, budget, length_penalty, samples):
        table = random_table(seed, size=14, depth=2, coarse=coarse)
        stops = [word for word in "bcdefghijklmn" if (seed * ord(word)) % 7 > 1]
        try:
            assert_best(table, {"max_new_tokens": 2, "stop": stops}, Exhaustive(length_penalty, budget), samples)
            answered.append(True)
        except NextwordError as error:
            assert "budget" in str(error)
            answered.append(False)

    check()
    assert min(answered.count(True), answered.count(False)) >= 20


@pytest.mark.parametrize("budget", range(2, 12))
def test_a_branch_is_not_lost_behind_siblings_that_end_at_a_stop_string(budget):
    """The queue has been cut already when the best sequence turns up as the last of 20 siblings."""
    rows = {(): [0.999] + [0.001 / 19] * 19, (0,): [0.0501] * 19 + [0.0481], (0, 19): [1] + [0] * 19}
    options = {"max_new_tokens": 3, "stop": ["a a", *"bcdefghijklmnopqrs"]}
    try:
        assert_best(Listed(rows), options, Exhaustive(budget=budget), 1)
    except NextwordError as error:
        assert "budget" in str(error)
        assert budget < 10


def test_ties_go_to_the_lowest_ids():
    results = Listed({(): [0.5, 0.5]}).model().generate(strategy=Exhaustive(), max_new_tokens=3, samples=3)
    assert [result.tokens for result in results] == [[0, 0, 0], [0, 0, 1], [0, 1, 0]]


def test_it_opens_few_of_the_branches_and_traces_them(coffee):
    result = coffee.generate(strategy=Exhaustive(), max_new_tokens=5, trace=True)
    kinds = [event.kind for event in result.trace]
    assert kinds.count("kept") + 1 == result.statistics["model_calls"] < sum(5**length for length in range(5)) / 8
    assert [event.tokens for event in result.trace if event.kind == "finished"] == [result.tokens]
    assert max(event.values["bound"] for event in result.trace if event.kind == "pruned") <= result.score
    assert [event.tokens for event in result.trace if event.kind == "pruned" and len(event.tokens) == 1] == [[1]]
    assert [event.values["total"] for event in result.trace] == pytest.approx(
        [coffee.score(event.tokens).logprob for event in result.trace]
    )


@pytest.mark.parametrize("length_penalty", [-20, 1, 20])
def test_it_spends_its_budget_and_then_says_what_to_use(length_penalty):
    model = random_table(0, size=9, depth=2, stop=None).model()
    with pytest.raises(NextwordError, match=r"100 tokens .* budget of 50 .*--beams"):
        model.generate(strategy=Exhaustive(length_penalty, budget=50))
    assert sum(backend_of(model).passes) == 50


@pytest.mark.parametrize("seed", range(5))
def test_a_sequence_has_the_same_score_to_the_bit_as_in_a_beam(seed):
    rows = {context: [0.9 * p for p in row] for context, row in random_table(seed).rows.items()}  # a normalizer not 0
    generate = partial(Listed(rows, 0).model().generate, max_new_tokens=3)
    assert generate(strategy=Exhaustive()).score == generate(strategy=Beam(27)).score
