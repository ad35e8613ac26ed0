import pytest

import nextword
from nextword import Greedy, NextwordError, Speculative
from tests.tiny import save_tiny_model


def test_a_model_accepts_most_guesses_of_its_own_cheaper_draft(tiny):
    model, lengths = tiny("gpt2").model, {"min_new_tokens": 60, "max_new_tokens": 60}
    results = model.generate("I like", strategy=Speculative("self"), samples=8, seed=0, **lengths)
    assert 0.7 < sum(result.statistics["acceptance_rate"] for result in results) / 8 < 1
    assert model.companion("self") is model.companion("self")
    assert model.companion("self")._parts.engine.cost < 0.25 * model._parts.engine.cost  # of fp32's


def test_a_smaller_model_is_packed_narrowly_as_a_draft_but_not_as_an_amateur(tiny, tmp_path):
    save_tiny_model(tmp_path, "gpt2", n_layer=1)
    model = tiny("gpt2").model
    draft, amateur = (model.companion(tmp_path, draft=is_draft)._parts.engine.backend for is_draft in (True, False))
    assert draft.network.head.bits < 8 < amateur.network.head.bits
    plain = model.generate("I like", strategy=Greedy(), max_new_tokens=20)
    assert model.generate("I like", strategy=Speculative(tmp_path, Greedy()), max_new_tokens=20).tokens == plain.tokens


def test_a_model_that_is_named_as_its_own_draft_accepts_every_guess(tiny):
    model = tiny("gpt2").model
    result = model.generate("I like", strategy=Speculative(model.name), min_new_tokens=30, max_new_tokens=30, seed=0)
    assert result.statistics["acceptance_rate"] == 1


def test_only_a_transformer_on_the_cpu_is_its_own_draft(tiny):
    for model in nextword.load("coffee"), nextword.load(tiny("gpt2").model.name, device="torch-cpu"):
        with pytest.raises(NextwordError, match="its own draft"):
            model.generate("I like", strategy=Speculative("self"))
