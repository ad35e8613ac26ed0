import math
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from nextword.backends.limits import NotFiniteError
from nextword.backends.torch.backend import TorchBackend
from nextword.backends.torch.loading import placed
from nextword.backends.trial import sample_trial
from nextword.checkpoint import open_checkpoint
from tests.tiny import save_tiny_model


def oracle_and_backend(folder, **settings):
    oracle = save_tiny_model(folder, "gpt2", **settings)
    return oracle, TorchBackend(placed(open_checkpoint(folder).weights(), torch.device("cpu")))


def test_the_texts_are_seeded_samples_and_the_divergence_is_that_in_transformers(tmp_path):
    (one, exact), (two, other) = (oracle_and_backend(tmp_path / str(seed), seed=seed) for seed in (0, 1))
    trial = sample_trial(exact, 16, 64)
    assert (trial.texts == sample_trial(exact, 16, 64).texts).all()
    with torch.no_grad():
        p, q = (oracle(torch.from_numpy(trial.texts)).logits.log_softmax(-1).numpy() for oracle in (one, two))
    surprise = -np.take_along_axis(p[:, :-1], trial.texts[:, 1:, None], axis=2).mean()
    assert surprise == pytest.approx(-(np.exp(p) * p).sum(-1).mean(), abs=0.15)  # greedy or uniform are 2 nats off
    assert trial.divergence(other) == pytest.approx((np.exp(p) * (p - q)).sum(-1).mean(), rel=1e-4)
    assert abs(trial.divergence(exact)) < 1e-6
    assert trial.divergence(Mock(forward=Mock(side_effect=NotFiniteError))) == math.inf


def test_a_trial_fits_a_small_cache_and_calls_back_once_after_the_first_position(tmp_path):
    _, backend = oracle_and_backend(tmp_path, n_positions=5)
    backend.forward, passes = Mock(wraps=backend.forward), []
    trial = sample_trial(backend, 100, 64, lambda: passes.append(backend.forward.call_count))
    assert trial.texts.shape == (backend.slots // 5, 5)
    assert passes == [1]
