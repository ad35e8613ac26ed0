import numpy as np
import pytest

from nextword import Sample
from nextword.decoding.chance import TOGETHER, Chance
from nextword.decoding.seam import TEAMS
from tests.tables import Listed

pytestmark = pytest.mark.filterwarnings("error")

draw = Chance("key").draw


@pytest.mark.parametrize("size", [1, 5, TEAMS, TEAMS + 1, 3 * TEAMS, 1000])
def test_each_token_wins_in_proportion_to_its_weight(size):
    ids = np.unique(np.array([0, 1, 3, TEAMS - 1, TEAMS, TEAMS + 3, 2 * TEAMS + 3, size - 1]) % size)  # teammates too
    weights = np.zeros(size, np.float32)
    weights[ids] = np.arange(1, len(ids) + 1) ** 2
    counts = np.bincount([draw(position, weights) for position in range(6000)], minlength=size)
    expected = 6000 * weights / weights.sum()
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()


def test_a_long_tail_gets_its_share():
    weights = np.full(50257, 0.5 / 50256, np.float32)
    weights[11] = 0.5
    winners = np.array([draw(position, weights) for position in range(2000)])
    assert (winners == 11).mean() == pytest.approx(0.5, abs=0.04)
    assert winners[winners != 11].mean() == pytest.approx(50257 / 2, rel=0.07)


@pytest.mark.parametrize("size", [3, 1000])
def test_nothing_is_drawn_from_no_weight(size):
    assert draw(0, np.zeros(size, np.float32)) is None


def test_distributions_that_are_alike_mostly_have_the_same_winner():
    random = np.random.default_rng(0)
    p = (1 / np.arange(1, 5001)).astype(np.float32)
    q = p * np.exp(random.normal(0, 0.2, len(p)), dtype=np.float32)
    assert np.mean([draw(at, p) == draw(at, q) for at in range(300)]) > 0.8


def test_one_seed_does_not_give_different_prompts_the_same_words():
    model = Listed({(): [1 / 20] * 20}).model()  # every context is uniform
    first, second, again = model.generate([[1], [2], [1]], strategy=Sample(), seed=1, max_new_tokens=100)
    assert first.tokens == again.tokens
    assert np.equal(first.tokens, second.tokens).mean() < 0.15


def test_times_depend_on_the_key_and_the_position_and_not_on_what_was_asked_before():
    chance, positions = Chance("key"), [2 * TOGETHER, 0, TOGETHER - 1, TOGETHER, 0]
    for position in positions:
        chance.times(position, 7)
        assert (chance.times(position, 1000) == Chance("key").times(position, 1000)).all()
    assert len({Chance(key).times(position, 1000)[0] for key in "ab" for position in positions}) == 8


def test_uniform_numbers_are_uniform():
    numbers = np.sort([Chance("key").uniform(position) for position in range(2000)])
    assert np.abs(numbers - np.linspace(0, 1, 2000)).max() < 1.63 / 2000**0.5  # Kolmogorov's bound at 1%
