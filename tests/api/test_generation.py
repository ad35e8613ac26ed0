import json
import math
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, processors

import nextword
from nextword import Beam, Contrastive, Exhaustive, Greedy, NextwordError, Sample, Speculative, Strategy
from nextword.decoding.seam import Ask
from tests.tables import backend_of, random_table
from tests.tiny import END, save_tiny_model

STRATEGIES = {
    "greedy": (lambda other: Greedy(), {"chosen"}),
    "sample": (lambda other: Sample(top_p=0.9), {"chosen"}),
    "beam": (lambda other: Beam(3), {"kept", "pruned", "finished"}),
    "exhaustive": (lambda other: Exhaustive(), {"kept", "pruned", "finished"}),
    "speculative": (lambda other: Speculative(other, lookahead=2), {"accepted", "rejected", "dropped", "chosen"}),
    "lookup": (lambda other: Speculative("lookup"), {"accepted", "rejected", "dropped", "chosen"}),
    "contrastive": (lambda other: Contrastive(other), {"contrasted", "kept", "pruned", "finished"}),
}


class Forced(Strategy):
    """Generates the given tokens."""

    def __init__(self, ids):
        self.ids = ids

    def search(self, task):
        tokens = task.prompt
        while tokens.generated < len(self.ids) and not task.stop.reached(tokens):
            [scores] = yield [Ask(task.model, tokens)]
            task.settled = tokens = task.extend(tokens, self.ids[tokens.generated], scores)
        return [tokens]


@pytest.mark.parametrize("name", STRATEGIES)
@given(st.integers(0, 999), st.lists(st.sampled_from(["c", "b b", " c b", "b cc"]), max_size=2), st.integers(0, 5))
def test_a_stream_joins_to_the_text_of_generate(name, seed, stop, most):
    model, other = random_table(seed).model(), random_table(seed + 1).model()
    options = {"strategy": STRATEGIES[name][0](other), "seed": seed, "stop": stop, "max_new_tokens": most}
    stream, expected = model.stream("b", **options), model.generate("b", **options)
    assert stream.result is None
    pieces = list(stream)
    assert ("".join(pieces), stream.result) == (expected.text, expected)
    assert all(pieces)
    assert not any(text in expected.text for text in stop)


@pytest.mark.parametrize("name", STRATEGIES)
def test_every_strategy_traces_its_decisions_and_tracing_changes_nothing(name):
    make, kinds = STRATEGIES[name]
    model, options = random_table(0, stop=None).model(), {"seed": 0, "max_new_tokens": 4}
    options["strategy"] = make(random_table(1).model())
    prompts = "a b c a", "b c b", *"abc", *(f"{first} {second}" for first in "abc" for second in "abc")
    results = [model.generate(prompt, trace=True, **options) for prompt in prompts]
    assert {event.kind for result in results for event in result.trace} == kinds
    for result in results:
        decided = [event.tokens for event in result.trace if event.kind in ("chosen", "accepted", "kept", "finished")]
        assert all(result.tokens[:length] in decided for length in range(1, 5))
        assert asdict(model.generate(result.prompt, **options)) == asdict(result) | {"trace": None}
        json.dumps(asdict(result), allow_nan=False)


@pytest.mark.parametrize("strategy", [Greedy(), Beam(1), Speculative("lookup")])
def test_a_stream_does_not_wait_for_the_end(strategy):
    model = random_table(0, stop=None).model()
    next(model.stream(strategy=strategy))
    assert len(backend_of(model).passes) == 1


def test_a_character_split_over_tokens_streams_whole(tiny):
    model = tiny().model
    ids = model.encode("🙂!")
    assert len(ids) == 5
    assert list(model.stream("a", strategy=Forced(ids))) == ["🙂", "!"]


def test_random_bytes_stream_to_the_same_text(tiny):
    for seed in range(10):
        options = {"seed": seed, "strategy": Sample(5), "max_new_tokens": 30, "min_new_tokens": 30}
        result = tiny().model.generate("a", **options)
        assert "".join(tiny().model.stream("a", **options)) == result.text == tiny().model.decode(result.tokens)


def test_no_part_of_a_stop_string_is_streamed_but_a_false_start_is(tiny):
    model = tiny().model
    stream = model.stream("x", strategy=Forced(model.encode("abcxabcdef")), stop="bcd")
    assert ("".join(stream), stream.result.finish_reason) == ("abcxa", "stop")
    assert "".join(model.stream("x", strategy=Forced(model.encode("abc")), stop="bcd")) == "abc"


@pytest.mark.slow
def test_the_text_cases_on_gpt2():
    model = nextword.load("distilgpt2", precision="full")
    assert list(model.stream("a", strategy=Forced([8582, 25081]))) == ["🙂"]
    assert list(model.stream("a", strategy=Forced([450, 66, 4299]), stop="bcd")) == [" a"]
    assert model.decode(model.encode("a , b !")) == "a , b !"
    assert model.decode(model.encode("z" * 200_000)) == "z" * 200_000


@given(st.text(st.characters(codec="utf-8")) | st.just("a , b !"))
def test_any_text_comes_back_exactly(tiny, text):
    assert tiny().model.decode(tiny().model.encode(text)) == text


def test_a_special_token_in_a_prompt_is_text_unless_asked_for(tiny):
    model, options = tiny().model, {"strategy": Greedy(), "max_new_tokens": 3}
    assert 300 not in model.encode(END) + model.score(END).tokens
    assert model.generate(END, **options).logprobs == model.generate(model.encode(END), **options).logprobs
    assert model.generate(END, special_tokens=True, **options).logprobs == model.generate([300], **options).logprobs


@pytest.mark.parametrize("family", ["gpt1", "gpt2", "llama"])
def test_an_empty_prompt_is_the_start_token(tiny, family):
    empty, start = (tiny(family).model.generate(prompt, seed=0, max_new_tokens=5) for prompt in ("", [300]))
    assert (empty.prompt, empty.tokens, empty.logprobs) == ("", start.tokens, start.logprobs)


def test_a_prompt_past_the_context_is_refused_with_both_numbers_or_cut_to_its_end(tiny):
    model, prompt = tiny().model, list(range(200))
    with pytest.raises(NextwordError, match=r"Prompt 2: .*200 tokens.*holds 150.*--truncate"):
        model.generate([[1], prompt])
    for most, kept in (10, 140), (500, 75):
        cut = model.generate(prompt, truncate=True, max_new_tokens=most, seed=0)
        assert cut.tokens == model.generate(prompt[-kept:], max_new_tokens=most, seed=0).tokens


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("room", [0, 2])
def test_a_run_that_fills_the_context_ends_with_length(tiny, name, room):
    strategy = STRATEGIES[name][0](tiny("gpt2", 1).model)
    result = tiny().model.generate([7] * (150 - room), strategy=strategy, min_new_tokens=100, seed=0)
    assert (len(result.tokens), result.finish_reason) == (room, "length")


def test_a_ragged_batch_gives_each_prompt_what_it_gets_alone(tiny):
    model, prompts = tiny().model, ["I like", "", "You like cold coffee " * 8, [4, 5], np.array([9])]
    options = {"seed": 1, "samples": 2, "max_new_tokens": 8}
    assert model.generate(prompts, **options) == [each for p in prompts for each in model.generate(p, **options)]
    assert model.generate([]) == []


def test_more_prompts_than_the_scheduler_holds_come_back_in_order():
    model, prompts = random_table(0).model(), ["a", "b b", "c a c"]
    expected = model.generate(prompts, seed=0, max_new_tokens=3)
    assert model.generate(prompts * 400, seed=0, max_new_tokens=3) == expected * 400


def test_the_minimum_length_holds_back_the_stop_token():
    result = nextword.load("coffee").generate(strategy=Greedy(), min_new_tokens=2, logit_bias={1: 50})
    assert (result.text, result.tokens, result.finish_reason) == ("I like", [3, 4, 1], "stop")


def test_alternatives_are_the_models_own_and_finite_under_any_filter():
    result = nextword.load("coffee").generate(strategy=Sample(top_k=1), alternatives=50, max_new_tokens=1)
    assert [(each.text, round(math.exp(each.logprob), 6)) for each in result.alternatives[0]] == [
        *[("I", 0.4), ("coffee", 0.25), ("<stop>", 0.15)],
        *[("cold", 0.1), ("like", 0.05), ("water", 0.05)],
    ]
    json.dumps(asdict(result), allow_nan=False)


def test_the_default_is_top_p_09_and_none_means_a_default():
    model, options = random_table(0, stop=None).model(), {"seed": 0, "samples": 300, "max_new_tokens": 4}
    expected = model.generate(strategy=Sample(top_p=0.9), **options)
    assert model.generate(**options) == model.generate(strategy=None, stop=None, logit_bias=None, **options) == expected
    assert expected != model.generate(strategy=Sample(), **options)


def test_truncating_keeps_the_token_that_the_tokenizer_starts_every_text_with(tmp_path):
    save_tiny_model(tmp_path, "llama")
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.post_processor = processors.TemplateProcessing(f"{END} $A", special_tokens=[(END, 300)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    model, text, settings = nextword.load(tmp_path, precision="full"), "I like " * 200, {"max_new_tokens": 9, "seed": 0}
    expected = model.generate([300, *model.encode(text)[-140:]], **settings)
    assert model.generate(text, truncate=True, **settings).logprobs == expected.logprobs
