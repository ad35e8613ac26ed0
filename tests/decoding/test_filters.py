import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextword import Sample
from nextword.decoding.filters import best
from tests.tables import filtered

pytestmark = pytest.mark.filterwarnings("error")


@st.composite
def rows(draw):
    """Log-probabilities, up to GPT-2's vocabulary, with or without ties and impossible tokens."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    row = rng.normal(0, draw(st.sampled_from([0.5, 3])), draw(st.sampled_from([1, 2, 7, 255, 257, 3000, 50257])))
    if draw(st.booleans()):
        row = row.round()
    row[rng.random(len(row)) < draw(st.sampled_from([0, 0.3, 0.999]))] = -np.inf
    row[rng.integers(len(row))] = 0
    return (row - np.logaddexp.reduce(row)).astype(np.float32)


def distribution(strategy, probabilities):
    weights = strategy.weights(np.log(np.array(probabilities, np.float32)))
    return (weights / weights.sum()).tolist()


@given(rows(), st.sampled_from([1, 2, 10, 195, 196, 60_000]), st.sampled_from([-np.inf, -1e60, -9.0]))
def test_best_is_the_start_of_a_full_sort(row, count, floor):
    scores = row.tolist()
    ranked = sorted(range(len(row)), key=lambda token: -scores[token])
    assert best(row, count, floor).tolist() == [t for t in ranked[:count] if -np.inf < scores[t] >= floor]


@given(
    rows(),
    st.sampled_from([0, 0.5, 1, 2]),
    st.sampled_from([None, 1, 3, 50, 10**6]),
    st.sampled_from([None, 0, 1e-9, 0.5, 0.9, 1]),
    st.sampled_from([None, 0, 0.05, 1]),
)
def test_filters_equal_a_full_sort(row, temperature, top_k, top_p, min_p):
    weights = Sample(temperature, top_k, top_p, min_p).weights(row)
    expected = filtered(np.exp(row.astype(np.float64)).tolist(), temperature, top_k, top_p, min_p)
    assert np.flatnonzero(weights).tolist() == np.flatnonzero(expected).tolist()
    np.testing.assert_allclose(weights / weights.sum(), expected, rtol=1e-4)


@pytest.mark.parametrize(("top_p", "kept"), [(0.4, 1), (0.40001, 2), (0.65, 2), (0.8, 3), (0.9, 4), (0.95, 5)])
def test_top_p_keeps_the_smallest_set_that_reaches_p(top_p, kept):
    shares = distribution(Sample(top_p=top_p), [0.10, 0.15, 0.25, 0.40, 0.05, 0.05])
    assert set(np.flatnonzero(shares)) == set([3, 2, 1, 0, 4][:kept])


def test_min_p_keeps_a_token_at_exactly_the_ratio():
    assert distribution(Sample(min_p=0.25), [0.4, 0.1, 0.09, 0.2, 0.21]) == pytest.approx(
        [40 / 91, 10 / 91, 0, 20 / 91, 21 / 91]
    )


@pytest.mark.parametrize(("temperature", "expected"), [(5e-324, [0, 0.5, 0.5]), (1e200, [1 / 3] * 3)])
def test_extreme_temperatures_reach_their_limits(temperature, expected):
    assert distribution(Sample(temperature), [0.2, 0.4, 0.4]) == pytest.approx(expected)
