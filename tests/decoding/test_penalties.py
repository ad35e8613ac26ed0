import math

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from nextword import Beam, Contrastive, Exhaustive, Greedy, NextwordError, Sample, Speculative
from nextword.decoding.penalties import Penalties
from nextword.decoding.seam import Scores
from nextword.decoding.tokens import Tokens
from tests.tables import Listed

LOGITS = torch.tensor([[1.5, -0.7, 0.0, 3.1, -2.2]])
IDS = st.lists(st.integers(0, 4), max_size=12)


def applied(prompt, new, **penalties):
    tokens, scores = Tokens(prompt), Scores(LOGITS[0].numpy().copy(), float(LOGITS.logsumexp(1)))
    for token in new:
        tokens = tokens.then(token)
    result = Penalties(**penalties).apply(tokens, scores)
    assert scores.logits.tolist() == LOGITS[0].tolist()  # reported log-probabilities come from these
    return result


@given(IDS.filter(len), IDS, st.sampled_from([0.5, 1.3, 4.0]), st.sampled_from([-5.0, 1.0]))
def test_bias_and_repetition_penalty_equal_transformers(prompt, new, penalty, bias):
    ids = torch.tensor([prompt + new])
    biased = transformers.SequenceBiasLogitsProcessor([[[3], bias]])(ids, LOGITS.clone())
    expected = transformers.RepetitionPenaltyLogitsProcessor(penalty)(ids, biased).log_softmax(1)[0]
    np.testing.assert_allclose(
        applied(prompt, new, repetition_penalty=penalty, logit_bias={3: bias}), expected, atol=1e-5
    )


@given(IDS.filter(len), IDS, st.integers(1, 4))
def test_no_repeat_ngram_equals_transformers(prompt, new, size):
    expected = transformers.NoRepeatNGramLogitsProcessor(size)(torch.tensor([prompt + new]), LOGITS.log_softmax(1))[0]
    np.testing.assert_allclose(applied(prompt, new, no_repeat_ngram=size), expected, atol=1e-5)


@given(IDS.filter(len), IDS, st.floats(-2, 2), st.floats(-2, 2))
def test_presence_and_frequency_follow_openais_formula_on_generated_tokens(prompt, new, presence, frequency):
    counts = torch.tensor([new.count(token) for token in range(5)])
    expected = (LOGITS[0] - counts * frequency - (counts > 0) * presence).log_softmax(0)
    result = applied(prompt, new, presence_penalty=presence, frequency_penalty=frequency)
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ban", [{"logit_bias": {0: -math.inf, 1: -math.inf}}, {"no_repeat_ngram": 1}])
def test_every_strategy_says_so_when_no_token_is_left(ban):
    model = Listed({(): [0.5, 0.5]}).model()
    drafts = [Speculative(model), Speculative("lookup"), Contrastive(model), Contrastive(model, alpha=0)]
    for strategy in Greedy(), Sample(top_p=0.5), Beam(2), Exhaustive(), *drafts:
        with pytest.raises(NextwordError, match="No token is left"):
            model.generate(strategy=strategy, max_new_tokens=3, **ban)


def test_an_ngram_longer_than_any_text_bans_nothing(coffee):
    assert coffee.generate(seed=0, no_repeat_ngram=10**20) == coffee.generate(seed=0)
