import numpy as np
import pytest
import torch

import nextword
from nextword.api import states
from nextword.runtime import scheduler
from tests.tiny import FAMILIES, save_tiny_model


@pytest.fixture(scope="module", params=FAMILIES)
def pair(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    context = "max_position_embeddings" if request.param == "llama" else "n_positions"
    oracle = save_tiny_model(folder, request.param, **{context: 320})  # longer than one pass
    oracle.set_attn_implementation("eager")
    return nextword.load(folder, precision="full"), oracle


def oracle_states(oracle, tokens):
    with torch.no_grad():
        outputs = oracle.base_model(torch.tensor([tokens]), output_attentions=True)
    return outputs.last_hidden_state[0].numpy(), torch.cat(outputs.attentions).numpy()


def tokens(count):
    return np.random.default_rng(count).integers(300, size=count).tolist()


@pytest.mark.parametrize("count", [1, 65, 320])
def test_hidden_states_and_attention_equal_those_of_transformers(pair, count):
    model, oracle = pair
    hidden, attention = oracle_states(oracle, tokens(count))
    np.testing.assert_allclose(model.hidden(tokens(count)), hidden, atol=2e-4)
    np.testing.assert_allclose(model.attention(tokens(count)), attention, atol=1e-4)


def test_embeddings_pool_the_hidden_states_of_transformers(pair):
    model, oracle = pair
    texts = [tokens(count) for count in (3, 300, 1, 40)]
    hidden = [oracle_states(oracle, text)[0] for text in texts]
    np.testing.assert_allclose(model.embed(texts), [each.mean(0) for each in hidden], atol=2e-4)
    np.testing.assert_allclose(model.embed(texts, "last"), [each[-1] for each in hidden], atol=2e-4)
    assert np.array_equal(model.embed(texts[0]), model.embed(texts)[0])
    assert model.embed([]).shape == (0, hidden[0].shape[1])


def test_one_pass_serves_each_kind_of_output_as_it_does_alone(pair):
    model, _ = pair
    jobs = [states.hidden_job(model._parts, tokens(7), 3), states.attention_job(model._parts, tokens(9))]
    jobs.append(states.hidden_job(model._parts, tokens(5), 5))
    with scheduler.submitted(jobs):
        logits = model.logits(tokens(200))
    alone = [model.hidden(tokens(7))[-3:], model.attention(tokens(9)), model.hidden(tokens(5))]
    assert all(map(np.array_equal, (job.result() for job in jobs), alone, strict=True))
    assert np.array_equal(logits, model.logits(tokens(200)))


def test_what_has_no_states_is_refused(pair, monkeypatch):
    model, _ = pair
    monkeypatch.setattr(states, "MAX_ATTENTION_BYTES", 1000)
    refusals = {
        "table model": lambda: nextword.load("coffee").embed("I like"),
        "Text 2: The text has no tokens": lambda: model.embed(["a", ""]),
        "321 tokens.*holds 320": lambda: model.hidden(tokens(321)),
        "pooling must be": lambda: model.embed("a", "max"),
        "Give at most": lambda: model.attention(tokens(50)),
    }
    for message, call in refusals.items():
        with pytest.raises(nextword.NextwordError, match=message):
            call()


def test_a_long_text_is_embedded_by_its_start_only_when_asked(pair):
    model, _ = pair
    with pytest.raises(nextword.NextwordError, match=r"Text 2.*321 tokens.*--truncate"):
        model.embed([tokens(3), tokens(321)])
    found = model.embed([tokens(3), tokens(321)], truncate=True)
    assert np.array_equal(found, model.embed([tokens(3), tokens(321)[:320]]))


@pytest.mark.parametrize("token", [-1, 301, 2**63])
def test_every_call_refuses_a_token_that_the_model_lacks(pair, token):
    model, _ = pair
    calls = [
        *(model.generate, model.stream, model.score, model.logits, model.hidden, model.embed, model.attention),
        *(model.decode, model.pieces),
        lambda ids: model.generate_each([ids]),
        lambda ids: model.score("a", context=ids),
        lambda ids: model.score([1], context=ids),
        lambda ids: model.generate("a", logit_bias=dict.fromkeys(ids, 1.0)),
        lambda ids: nextword.compare(model, ids),
    ]
    for call in calls:
        with pytest.raises(nextword.NextwordError, match=f"token id.*not {token}"):
            call([1, token])
