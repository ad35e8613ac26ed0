"""A backend's summary only saves work: each search must find with it what it finds without."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextword import Beam, Greedy, NextwordError, Sample, Speculative
from nextword.decoding.choice import Choice
from nextword.decoding.seam import TEAMS, Scores
from nextword.decoding.stopping import Stopping
from nextword.decoding.task import Task
from nextword.decoding.tokens import Tokens
from tests.tables import Counting, Listed, Summing, filtered, random_table, settings, tables, teams_of

STRATEGIES = [Greedy(), Sample(), Sample(top_k=2), Sample(0.7, top_k=3, top_p=0.8), Sample(top_p=0.8), Beam(3)]


def wide_table(stop_chance):
    """Its stop token has teammates, one of them likely."""
    row = np.random.default_rng(0).random(3 * TEAMS + 5) ** 20
    row[7], row[7 + TEAMS] = 0, 0.2 * row.sum()
    row *= (1 - stop_chance) / row.sum()
    row[7] = stop_chance
    return Listed({(): row.tolist()}, stop=7)


def outcome(table, kind, **options):
    try:
        return table.model(kind=kind).generate(seed=0, **options)
    except NextwordError as error:
        return str(error)


@given(tables(), settings(), st.sampled_from(STRATEGIES), st.booleans())
def test_small_tables_with_ties_and_zeros_give_the_same_result(table, options, strategy, drafted):
    if drafted and isinstance(strategy, Sample):
        strategy = Speculative(random_table(0, table.size).model(kind=Summing), strategy, 2)
    assert outcome(table, Summing, strategy=strategy, **options) == outcome(
        table, Counting, strategy=strategy, **options
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("least", [0, 1])
@pytest.mark.parametrize("stop_chance", [0.01, 0.4, 1 - 1e-9])
def test_a_barred_token_with_teammates_changes_no_draw(strategy, least, stop_chance):
    table, samples = wide_table(stop_chance), min(200, strategy.most_results)
    summed, plain = (
        table.model(kind=kind).generate(
            strategy=strategy, seed=0, samples=samples, max_new_tokens=1, min_new_tokens=least
        )
        for kind in (Summing, Counting)
    )
    assert summed == plain
    assert not least or all(result.tokens != [7] for result in summed)


class Generous(Summing):
    """It ranks for every row, as when another job in the pass has asked for that."""

    def forward(self, segments):
        return super().forward([segment._replace(best=20) for segment in segments])


@pytest.mark.parametrize("strategy", [Sample(1e6, top_k=10, top_p=0.5), Sample(top_k=300), Beam(5), Beam(30)])
@pytest.mark.parametrize("penalty", [1, 1.1])
def test_a_ranking_that_was_not_asked_for_changes_no_bit(strategy, penalty):
    options = {"strategy": strategy, "repetition_penalty": penalty, "max_new_tokens": 6, "samples": 5}
    assert outcome(wide_table(0.1), Generous, **options) == outcome(wide_table(0.1), Counting, **options)


@pytest.mark.parametrize("stop_chance", [0.01, 0.4, 1 - 1e-6])
def test_a_guess_is_judged_by_its_share_of_what_is_allowed(stop_chance):
    table = wide_table(stop_chance)
    strategy = Speculative(table.model(), lookahead=1)
    result = table.model().generate(strategy=strategy, seed=0, max_new_tokens=2, min_new_tokens=2, trace=True)
    share = table.rows[()][result.tokens[0]] / (1 - stop_chance)
    assert result.trace[0].values == pytest.approx({"target": share, "draft": share}, rel=1e-5)


@pytest.mark.parametrize("strategy", [Greedy(), Sample(), Sample(top_k=5), Beam(3)])
def test_with_a_summary_no_whole_row_is_searched(monkeypatch, strategy):
    model = Listed(wide_table(0).rows).model(kind=Summing)
    monkeypatch.setattr(Scores, "logprobs", None)
    monkeypatch.setattr("nextword.decoding.task.best", None)
    assert len(model.generate(strategy=strategy, seed=0, max_new_tokens=3).tokens) == 3


@given(
    counts=st.lists(st.sampled_from([1, 1, 2, 5, 17, 60]), min_size=2, max_size=12),
    spread=st.sampled_from([1, TEAMS // 2]),
    top_p=st.sampled_from([0, 0.25, 0.5, 0.6, 0.9, 0.999]),
    temperature=st.sampled_from([1, 1, 0.5]),
    barring=st.booleans(),
    summed=st.booleans(),
)
def test_a_token_is_kept_just_when_sorting_would_keep_it(counts, spread, top_p, temperature, barring, summed):
    row = np.zeros(len(counts) * spread)
    row[::spread] = np.array(counts) / sum(counts)
    with np.errstate(divide="ignore"):
        scores = Scores(np.log(row).astype(np.float32) + 3, 3.0, teams_of(row) if summed else None)
    task = Task(None, Tokens([0]), Stopping(1, int(barring), frozenset([0])))
    choice = Choice(Sample(temperature, top_p=top_p), task, task.prompt, scores)
    allowed = np.flatnonzero(row)[int(barring) :]
    expected = filtered(row[allowed].tolist(), temperature=temperature, top_p=top_p)
    assert [choice._is_in_nucleus(token) for token in allowed] == [share > 0 for share in expected]


def test_large_logits_do_not_blur_the_edge_of_the_nucleus():
    random, task = np.random.default_rng(0), Task(None, Tokens([0]), Stopping(1))
    for _ in range(50):
        logits = (np.log([0.6, 0.3, 0.1]) + random.normal(10_000, 0.002, 3)).astype(np.float32)
        normalizer = np.logaddexp.reduce(logits.astype(float)).item()
        choice = Choice(Sample(top_p=0.6), task, task.prompt, Scores(logits, normalizer))
        assert choice._is_in_nucleus(1) == (np.exp(logits.item(0) - normalizer) < 0.6)


def test_top_p_seldom_sorts():
    model = Listed({(): np.random.default_rng(0).dirichlet(np.ones(900) / 20).tolist()}).model(kind=Summing)
    with patch.object(Sample, "weights", autospec=True, side_effect=Sample.weights) as weights:
        model.generate(strategy=Sample(top_p=0.9), seed=0, max_new_tokens=1, samples=200)
    assert weights.call_count < 5
