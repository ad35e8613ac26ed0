import asyncio
import json
from itertools import pairwise
from statistics import fmean

import numpy as np
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types import Completion
from openai.types.completion_create_params import CompletionCreateParamsStreaming

from nextword import Beam, Contrastive, Exhaustive, Greedy, Sample, Speculative
from nextword.server.completions import CompletionBody
from tests.server.shapes import conforms, metric, refusal
from tests.tuned import DELIMITER, START, save_tuned

PATH = "/v1/completions"


def alone(live, prompt="I like", **settings):
    return live.model.generate(prompt, **{"strategy": Sample(), "max_new_tokens": 16, "seed": 1} | settings)


def joined(chunks):
    """A stream's choices, put together as a whole answer has them."""
    choices = {}
    for part in (choice for chunk in chunks for choice in chunk["choices"]):
        whole = choices.setdefault(part["index"], part)
        if whole is not part:
            assert whole["finish_reason"] is None
            tables = whole["logprobs"] and {key: old + part["logprobs"][key] for key, old in whole["logprobs"].items()}
            whole |= part | {"text": whole["text"] + part["text"], "logprobs": tables}
    return [choices[index] for index in sorted(choices)]


def test_the_defaults_are_openais(live):
    answer, expected = live.complete(seed=2), alone(live, seed=2)  # a seed whose text does not end by itself
    assert [(choice.text, choice.finish_reason) for choice in answer.choices] == [(expected.text, "length")]
    read = len(live.model.encode("I like"))
    assert answer.usage.to_dict() == {"prompt_tokens": read, "completion_tokens": 16, "total_tokens": read + 16}
    assert "".join(chunk.choices[0].text for chunk in live.complete(seed=2, stream=True)) == expected.text


def test_answers_and_chunks_have_openais_schema(live):
    body = {"prompt": ["I like", "You"], "n": 2, "logprobs": 2, "seed": 1}
    whole = conforms(Completion, live.http.post(PATH, json=body).json())
    *chunks, last = live.events(PATH, body | {"stream_options": {"include_usage": True}})
    assert (last["choices"], conforms(Completion, last).usage) == ([], whole.usage)
    for chunk in chunks:
        assert (chunk["usage"], chunk["id"]) == (None, last["id"])
        chunk["choices"][0]["finish_reason"] = "stop"  # null until the end, as at OpenAI, though its type forbids that
        conforms(Completion, chunk)


def test_each_of_openais_fields_is_read_or_knowingly_not():
    known = {*CompletionBody.model_fields, *CompletionBody.idle, *CompletionBody.unread}
    assert CompletionCreateParamsStreaming.__annotations__.keys() <= known


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({"temperature": 0}, lambda _: {"strategy": Greedy()}),
        (
            {"temperature": 0.7, "top_p": 0.5, "top_k": 9, "min_p": 0.1},
            lambda _: {"strategy": Sample(0.7, 9, 0.5, 0.1)},
        ),
        ({"logit_bias": {"7": 5, "9": 4}}, lambda _: {"logit_bias": {7: 5, 9: 4}}),
        ({"presence_penalty": -2}, lambda _: {"presence_penalty": -2}),
        ({"frequency_penalty": -2}, lambda _: {"frequency_penalty": -2}),
        (
            {"repetition_penalty": 0.3, "no_repeat_ngram": 2},
            lambda _: {"repetition_penalty": 0.3, "no_repeat_ngram": 2},
        ),
        ({"logit_bias": {"300": 100}, "min_tokens": 3}, lambda _: {"logit_bias": {300: 100}, "min_new_tokens": 3}),
        ({"beams": 3, "temperature": 1, "top_p": 1}, lambda _: {"strategy": Beam(3)}),
        ({"exhaustive": True, "max_tokens": 2}, lambda _: {"strategy": Exhaustive(), "max_new_tokens": 2}),
        ({"draft": True, "lookahead": 2}, lambda other: {"strategy": Speculative(other.name, lookahead=2)}),
        ({"draft": "lookup", "top_k": 3}, lambda _: {"strategy": Speculative("lookup", Sample(top_k=3))}),
        ({"amateur": True, "alpha": 0.3, "beams": 2}, lambda other: {"strategy": Contrastive(other, 0.3, 2)}),
    ],
)
def test_each_field_does_what_its_python_setting_does(live, fields, settings):
    expected, body = alone(live, **settings(live.other)), {"prompt": "I like", "seed": 1, "logprobs": 0} | fields
    assert expected.tokens != alone(live).tokens
    [choice] = live.http.post(PATH, json=body).json()["choices"]
    assert (choice["text"], choice["finish_reason"]) == (expected.text, expected.finish_reason)
    assert choice["logprobs"]["token_logprobs"] == expected.logprobs
    assert choice.get("statistics", {}) == expected.statistics
    assert joined(live.events(PATH, body)) == [choice]


@pytest.mark.parametrize(("extra", "strategy"), [({}, Sample()), ({"beams": 20}, Beam(20))])
def test_choices_are_numbered_prompt_by_prompt(live, extra, strategy):
    prompts = [[5, 6], [7], [8, 9, 10]]
    expected = alone(live, prompts, samples=20, strategy=strategy, max_new_tokens=3)
    answer = live.complete(prompts, extra, n=20, seed=1, max_tokens=3)
    assert [(choice.index, choice.text) for choice in answer.choices] == list(enumerate(r.text for r in expected))
    assert answer.usage.prompt_tokens == 6
    chunks = [chunk.to_dict() for chunk in live.complete(prompts, extra, n=20, seed=1, max_tokens=3, stream=True)]
    assert joined(chunks) == answer.to_dict()["choices"]


def test_best_of_keeps_the_highest_log_probability_for_each_token(live):
    drawn = sorted(alone(live, samples=6), key=lambda result: fmean(result.logprobs), reverse=True)
    answer = live.complete(n=2, best_of=6, seed=1)
    assert [choice.text for choice in answer.choices] == [result.text for result in drawn[:2]]
    assert answer.usage.completion_tokens == sum(len(result.tokens) for result in drawn)


def test_echo_with_no_new_tokens_scores_the_prompt(live):
    prompt = "I like cold coffee"
    ids, [choice] = live.model.encode(prompt), live.complete(prompt, echo=True, logprobs=1, max_tokens=0).choices
    table = choice.logprobs
    assert (choice.text, choice.finish_reason, table.tokens) == (prompt, "length", live.model.pieces(ids))
    assert table.token_logprobs == [None, *live.model.score(ids[1:], context=ids[:1]).logprobs]
    assert table.text_offset == [len("".join(table.tokens[:place])) for place in range(len(ids))]
    best = live.model.pieces(np.argmax(live.model.logits(ids[:-1]), axis=1))
    assert [top and set(top) for top in table.top_logprobs] == [
        None,
        *map(set, zip(best, table.tokens[1:], strict=True)),
    ]


@pytest.mark.parametrize("prompt", ["", "I", "I like 🙂", [40, 41]])
def test_an_echoed_stream_joins_to_the_whole_answer(live, prompt):
    body = {"prompt": prompt, "echo": True, "logprobs": 3, "n": 2, "seed": 1}
    whole = live.http.post(PATH, json=body).json()["choices"]
    assert [choice["text"] for choice in whole] == [r.prompt + r.text for r in alone(live, prompt, samples=2)]
    assert joined(live.events(PATH, body)) == whole


def test_offsets_count_from_the_prompts_start_and_a_stop_string_is_never_streamed(live):
    letters = {str(live.model.encode(letter)[0]): 100 for letter in "abcd"}
    full = live.complete(seed=1, logit_bias=letters, logprobs=0).choices[0]
    assert full.logprobs.text_offset == list(range(6, 22))
    stop = full.text[5:8]
    parts = [chunk.choices[0] for chunk in live.complete(seed=1, logit_bias=letters, stop=["zz", stop], stream=True)]
    assert ("".join(part.text for part in parts), parts[-1].finish_reason) == (full.text.partition(stop)[0], "stop")


def test_top_k_1_reports_the_models_own_alternatives(live):
    [choice] = live.complete(extra={"top_k": 1}, logprobs=5).choices
    expected = alone(live, strategy=Greedy(), alternatives=5).alternatives
    assert choice.logprobs.top_logprobs == [{each.text: each.logprob for each in step} for step in expected]


def test_a_long_prompt_is_refused_with_both_numbers_unless_it_may_be_cut(live):
    with pytest.raises(openai.BadRequestError, match=r"151 tokens.* holds 150.* truncate"):
        live.complete([1] * 151)
    assert live.complete([1] * 151, {"truncate": True}).usage.prompt_tokens == 134
    assert live.complete([1] * 148, seed=1).usage.completion_tokens == 2


def test_an_echo_of_a_cut_prompt_gives_each_kept_token_its_place_in_the_whole_text(live):
    prompt = " ".join(map(str, range(200)))
    [choice] = live.complete(prompt, {"truncate": True}, echo=True, logprobs=0, max_tokens=0).choices
    tokens, offsets = choice.logprobs.tokens, choice.logprobs.text_offset
    assert (choice.text, len(tokens)) == (prompt, 150)
    assert [prompt[start:end] for start, end in pairwise([*offsets, len(prompt)])] == tokens


@pytest.mark.parametrize("prompt", ["I like tea", "  I like tea", " ".join(map(str, range(200)))], ids=len)
def test_an_echo_leaves_out_the_task_tokens_around_a_text(serve, tmp_path, prompt):
    save_tuned(tmp_path, "complete")
    model, http = serve(tmp_path)
    ids, body = model.encode(prompt.strip())[-148:], {"echo": True, "logprobs": 0, "max_tokens": 0, "truncate": True}
    table = http.post(PATH, json=body | {"prompt": prompt}).json()["choices"][0]["logprobs"]
    assert table["token_logprobs"] == model.score(ids, context=[START]).logprobs
    places = pairwise([*table["text_offset"], len(prompt)])
    assert [prompt[start:end] for start, end in places] == table["tokens"] == model.pieces(ids)
    [given] = http.post(PATH, json=body | {"prompt": [START, *ids, DELIMITER]}).json()["choices"]
    assert len(given["logprobs"]["tokens"]) == len(ids) + 2


def test_a_special_tokens_spelling_stays_text_unless_asked_for(live):
    assert live.complete("<|endoftext|>", max_tokens=0).usage.prompt_tokens > 1
    assert live.complete("<|endoftext|>", {"special_tokens": True}, max_tokens=0).usage.prompt_tokens == 1


def test_a_prefix_that_was_seen_is_not_computed_again(live):
    def computed(prompt):
        before = metric(live.http, "nextword_computed_tokens_total")
        live.complete(prompt, max_tokens=1)
        return metric(live.http, "nextword_computed_tokens_total") - before

    assert [computed([299, *range(99)]), computed([299, *range(99), 5, 6])] == [100, 2]


def test_sixteen_clients_get_what_they_get_alone(live):
    async def crowd():
        async with openai.AsyncOpenAI(base_url=live.client.base_url, api_key="sesame") as client:

            async def call(seed):
                fields = {"model": live.model.name, "prompt": [seed] * (1 + 7 * seed), "seed": seed, "max_tokens": 40}
                return "".join(
                    [c.choices[0].text async for c in await client.completions.create(**fields, stream=True)]
                )

            return await asyncio.gather(*map(call, range(16)))

    assert asyncio.run(crowd()) == [alone(live, [n] * (1 + 7 * n), seed=n, max_new_tokens=40).text for n in range(16)]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"suffix": "end"}, "suffix is not supported"),
        ({"use_beam_search": True}, "use_beam_search is not supported"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"max_tokens": "5"}, "max_tokens"),
        ({"min_tokens": 17}, "above max_tokens"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"presence_penalty": 3}, "presence_penalty"),
        ({"prompt": []}, "prompt must be"),
        ({"prompt": {"a": 1}}, "prompt must be"),
        ({"prompt": [1, 301]}, "from 0 to 300"),
        ({"prompt": [True]}, "token id"),
        ({"prompt": ["a", 1]}, "Prompt 2"),
        ({"prompt": ["a", "b"], "n": 65}, "is 130, and this server's limit is 128"),
        ({"prompt": ["a", "z" * 131_073], "truncate": True}, "is 131,073, and this server's limit is 131,072"),
        ({"beams": 33}, "limit is 32"),
        ({"logprobs": 21}, "limit is 20"),
        ({"exhaustive": True, "budget": 10_001}, "limit is 10,000"),
        ({"exhaustive": True, "budget": 3, "stream": True}, "budget of 3"),
        ({"beams": 2, "n": 3}, "at most 2"),
        ({"beams": 2, "temperature": 0.5}, "beams cannot be used with temperature"),
        ({"lookahead": 2}, "without draft"),
        ({"draft": "gpt2"}, "draft must be true"),
        ({"amateur": "."}, "amateur must be true"),
        ({"best_of": 2, "stream": True}, "best_of"),
        ({"best_of": 1, "n": 2}, "best_of"),
        ({"stream_options": {"include_usage": True}}, "without stream"),
        ({"logit_bias": {"cat": 1}}, "token ids"),
        ({"logit_bias": {"301": 1}}, "from 0 to 300"),
        ({"logit_bias": {"3": 101}}, "from -100 to 100"),
        ({"stop": [""]}, "stop must be"),
    ],
)
def test_a_bad_field_is_refused_by_name(live, fields, cause):
    assert cause in refusal(live.http.post(PATH, content=json.dumps(fields))).message


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"null", b"\xff", b'{"prompt": "\\ud800"}', b"[" * 100_000])
def test_a_body_that_is_no_json_object_is_refused(live, content):
    assert "JSON" in refusal(live.http.post(PATH, content=content)).message


def test_nulls_idle_fields_a_bom_and_curls_content_type_change_nothing(live):
    body = dict.fromkeys(["stop", "n", "tools", "logit_bias"]) | {
        "prompt": "I like",
        "seed": 1,
        "suffix": "",
        "user": "u",
    }
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = live.http.post(PATH, content=json.dumps(body).encode("utf-8-sig"), headers=headers)
    assert answer.json()["choices"][0]["text"] == alone(live).text


def test_a_failure_inside_a_stream_reaches_the_client(live):
    with pytest.raises(openai.APIError, match="budget of 30"):
        list(live.complete([[1] * 150, [1]], {"exhaustive": True, "budget": 30}, stream=True))


SCALARS = st.none() | st.booleans() | st.integers(-1, 4) | st.integers() | st.floats() | st.text(max_size=3)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("1a"), inner), max_leaves=3
)


@given(st.lists(st.tuples(st.sampled_from(sorted(CompletionBody.model_fields)), VALUES), min_size=6, max_size=6))
def test_any_value_in_any_field_gets_an_answer_or_a_refusal(live, pairs):
    for name, value in pairs:
        response = live.http.post(PATH, content=json.dumps({"max_tokens": 2, name: value}))
        if response.status_code != 200:
            refusal(response, 404 if response.status_code == 404 and name == "model" else 400)
