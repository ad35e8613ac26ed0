import math
from functools import partial

import pytest

from nextword import Greedy, Sample
from tests.tables import Listed, all_sequences, filtered, misfit, random_table


def test_greedy_likes_cold_coffee(coffee):
    result = coffee.generate(strategy=Greedy(), max_new_tokens=5)
    assert (result.text, result.tokens, result.finish_reason) == ("I like cold coffee", [3, 4, 0, 2, 1], "stop")
    assert math.exp(sum(result.logprobs)) == pytest.approx(0.011025)


def test_top_k_2_first_draws_i_or_coffee(coffee):
    results = coffee.generate(strategy=Sample(top_k=2), max_new_tokens=1, samples=20, seed=0, trace=True)
    drawn = {result.text: result.trace[0].values["probability"] for result in results}
    assert drawn == pytest.approx({"I": 0.615385, "coffee": 0.384615}, abs=1e-6)
    assert {round(math.exp(result.logprobs[0]), 6) for result in results} == {0.4, 0.25}  # before the filter


@pytest.mark.parametrize("strategy", [Greedy(), Sample(temperature=0), Sample(top_k=1), Sample(top_p=1e-9)])
def test_ties_go_to_the_lowest_id(strategy):
    assert Listed({(): [0.2, 0.4, 0.4]}).model().generate(strategy=strategy, max_new_tokens=3).tokens == [1, 0, 0]


@pytest.mark.parametrize(
    ("filters", "options"),
    [
        ({}, {}),
        ({"top_p": 0.6}, {}),
        ({"top_p": 0.55}, {"min_new_tokens": 2}),
        ({"temperature": 1.4, "top_p": 0.7}, {"repetition_penalty": 1.5}),
        ({"temperature": 0.7, "top_k": 3, "top_p": 0.85}, {"stop": ["b c"]}),
        ({"temperature": 1.5, "min_p": 0.4}, {"min_new_tokens": 2, "repetition_penalty": 1.5, "logit_bias": {2: 1}}),
    ],
)
def test_whole_sequences_follow_the_filtered_distribution(filters, options):
    table, options = random_table(1, size=4), options | {"max_new_tokens": 3}
    results = table.model().generate([1], strategy=Sample(**filters), samples=3000, seed=0, **options)
    assert misfit(results, all_sequences(table, [1], options, partial(filtered, **filters))) < 4


def test_the_check_notices_a_temperature_that_is_a_quarter_too_high():
    table, options = random_table(1, size=4), {"max_new_tokens": 3}
    results = table.model().generate([1], strategy=Sample(temperature=1.25), samples=3000, seed=0, **options)
    assert misfit(results, all_sequences(table, [1], options)) > 4


def test_a_seed_fixes_each_sample_and_no_seed_does_not():
    generate = partial(random_table(2, stop=None).model().generate, max_new_tokens=40)
    five = generate(samples=5, seed=3)
    assert five[:2] == generate(samples=2, seed=3)
    assert five[0] == generate(seed=3) != generate(seed=4)
    assert len({result.text for result in [*five, generate(), generate()]}) == 7
