"""Logits that were chosen on the device, against whole rows."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nextword import NextwordError
from nextword.backends import Segment
from nextword.backends.torch.backend import TorchBackend
from nextword.backends.torch.candidates import Candidates
from nextword.backends.torch.loading import placed
from tests.backends.torch.test_backend import used_backend
from tests.conformance import tiny

WISHES = st.tuples(
    st.integers(0, 3), st.sampled_from(["scores", "scores", "hidden"]), st.sampled_from([0, 1, 2, 40, 100, 301, 10**9])
)


@settings(max_examples=40)
@given(wishes=st.lists(WISHES, min_size=1, max_size=5))
def test_any_mixture_gets_its_best_logits_and_the_normalizers_of_whole_rows(device, wishes):
    tokens, model = tiny("gpt2")[1], used_backend("gpt2", device)
    segments = [Segment(tokens[i : i + 3], np.arange(3) + 3 * i, *wish) for i, wish in enumerate(wishes)]
    found, expected = model.forward(segments), model.forward([each._replace(best=0) for each in segments])
    asked = [best or 301 for outputs, wants, best in wishes if wants == "scores" for _ in range(outputs)]
    for row, whole, best in zip(found.logits, expected.logits, asked, strict=True):
        kept = row > -np.inf
        assert kept[np.argsort(-whole, kind="stable")[:best]].all()
        assert (row[kept] == whole[kept]).all()
        assert best > 100 or kept.sum() <= 100
    np.testing.assert_array_equal(found.normalizers, expected.normalizers)
    np.testing.assert_equal(found.states, expected.states)


@pytest.mark.parametrize("best", [1, 2, 7, 1500])
def test_ties_go_to_the_lowest_id(device, best):
    logits = np.random.default_rng(0).integers(-3, 2, (4, 5000)).astype(np.float32)
    logits[1, -1], logits[2], logits[3, 3:] = 9, 0, -np.inf
    candidates = Candidates([Segment([1] * 4, np.arange(4), 4, best=best)], 5000)
    rows = candidates.rows([part.cpu().numpy() for part in candidates.chosen(torch.from_numpy(logits).to(device))])
    np.put_along_axis(logits, np.argsort(-logits, kind="stable")[:, best:], -np.inf, axis=1)
    assert (rows == logits).all()


def test_only_the_candidates_leave_the_device(device):
    model = used_backend("gpt2", device)
    with patch.object(model, "_fetch", wraps=model._fetch) as fetch:
        model.forward([Segment([1, 2], np.arange(2), 2, best=5)])
    assert sum(tensor.numel() for group in fetch.call_args.args for tensor in group) == 2 * (5 + 5 + 2)


@pytest.mark.parametrize("best", [1, 5])
def test_one_logit_that_is_not_a_number_is_still_an_error(device, best):
    model = placed(tiny("llama")[0], device)
    model.head.weight[7] = torch.nan
    with pytest.raises(NextwordError, match="not a number"):
        TorchBackend(model).forward([Segment([1], np.arange(1), 1, best=best)])
