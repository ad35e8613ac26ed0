"""What the device says of each row of logits, against the rows themselves."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nextword import NextwordError
from nextword.backends import Segment
from nextword.backends.torch.backend import TorchBackend
from nextword.backends.torch.loading import placed
from nextword.backends.torch.summary import finished, summed_up
from tests.backends.torch.test_backend import used_backend
from tests.conformance import tiny
from tests.tables import teams_of

WISHES = st.tuples(
    st.integers(0, 3), st.sampled_from(["scores", "scores", "hidden"]), st.sampled_from([0, 1, 2, 40, 100, 301, 10**9])
)


@settings(max_examples=40)
@given(wishes=st.lists(WISHES, min_size=1, max_size=5))
def test_any_mixture_gets_its_teams_and_its_best_tokens(device, wishes):
    tokens, model = tiny("gpt2")[1], used_backend("gpt2", device)
    found = model.forward([Segment(tokens[i : i + 3], np.arange(3) + 3 * i, *wish) for i, wish in enumerate(wishes)])
    asked = [best for outputs, wants, best in wishes if wants == "scores" for _ in range(outputs)]
    for scores, best in zip(found.scores(), asked, strict=True):
        order = np.argsort(-scores.logits, kind="stable").tolist()
        assert list(scores.best) == order[: len(scores.best)]
        assert best > 100 or len(scores.best) >= best
        assert scores.normalizer == pytest.approx(np.logaddexp.reduce(scores.logits.astype(float)), abs=1e-5)
        np.testing.assert_allclose(scores.teams, teams_of(np.exp(scores.logprobs())), rtol=1e-4)


@pytest.mark.parametrize(("ranked", "lengths"), [(1, [0, 1, 1, 1]), (2, [0, 1, 2, 2]), (700, [0, 1, 2, 3])])
def test_a_ranking_ends_before_its_first_tie(device, ranked, lengths):
    logits = np.random.default_rng(0).integers(-3, 2, (4, 5000)).astype(np.float32)
    logits[1:, -1], logits[2:, 7], logits[3, 8:-1], logits[3, :7] = 9, 8, -np.inf, -np.inf
    logits[3, 0] = 0
    parts = summed_up(torch.from_numpy(logits).to(device), ranked)
    assert finished(*(part.cpu().numpy() for part in parts)).best == [[4999, 7, 0][:length] for length in lengths]


@pytest.mark.parametrize("best", [0, 5])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_one_logit_that_is_not_a_number_is_an_error(device, best, value):
    model = placed(tiny("llama")[0], device)
    model.head.weight[7] = value
    with pytest.raises(NextwordError, match="not a number"):
        TorchBackend(model).forward([Segment([1], np.arange(1), 1, best=best)])
