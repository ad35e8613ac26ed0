import re

import numpy as np
import pytest
import torch

import nextword
from nextword import NextwordError
from nextword.api import scoring
from nextword.text.examples import read_examples
from tests.tuned import softmax

TEMPLATE = "{text} is {label}"


def logprobs(twins, prompt, ending):
    """By transformers, of the tokens that `ending` adds."""
    ids = twins.model.encode(f"{prompt} {ending}")
    with torch.no_grad():
        table = twins.reference(torch.tensor([ids])).logits[0].log_softmax(-1)
    return [float(table[at - 1, ids[at]]) for at in range(len(twins.model.encode(prompt)), len(ids))]


@pytest.fixture
def prompts(monkeypatch):
    """Every prompt that is put to the model."""
    seen, split = [], scoring.split
    monkeypatch.setattr(scoring, "split", lambda model, prompt, text: seen.append(prompt) or split(model, prompt, text))
    return seen


@pytest.fixture
def examples(tmp_path):
    rows = [f"tea {n},1" for n in range(20)] + ["fox 1,0", "fox 2,0", "fox 3,0"]
    (tmp_path / "examples.csv").write_text("\n".join(["text,label", *rows]))
    return tmp_path / "examples.csv"


@pytest.mark.parametrize("family", ["gpt1", "gpt2"])
def test_a_labels_likelihood_is_divided_by_its_share_after_texts_that_say_nothing(tiny, family):
    twins, words = tiny(family), ["hot", "very cold"]

    def shares(text):
        return softmax([sum(logprobs(twins, f"{text} is", word)) for word in words])

    corrected = shares("The tea") / np.mean([shares(text) for text in ("", "N/A", "[MASK]")], axis=0)
    found = twins.model.predict("The tea", labels=["hot", "very_cold"], template=TEMPLATE)
    assert list(found.probabilities) == ["hot", "very_cold"]
    assert list(found.probabilities.values()) == pytest.approx(corrected / corrected.sum(), abs=1e-4)


def test_a_choice_is_ranked_by_its_mean_log_probability(tiny):
    choices = ["tea", "a quick brown fox", "water"]
    expected = softmax([np.mean(logprobs(tiny(), "I like", choice)) for choice in choices])
    found = tiny().model.predict("I like", choices=choices)
    assert list(found.probabilities.values()) == pytest.approx(expected, abs=1e-4)
    assert found.label == choices[expected.argmax()]


def test_the_coffee_table_gives_what_a_student_works_out():
    model = nextword.load("coffee")
    assert model.predict("I like", choices=["cold", "water"]).probabilities["cold"] == pytest.approx(0.45 / 0.65)
    found = model.predict("I", labels="like,cold", template="{text} {label}")
    assert found.probabilities["like"] == pytest.approx((0.35 / 0.05) / (0.35 / 0.05 + 0.10 / 0.10))


def test_labels_may_be_written_in_several_ways_and_any_order(tiny):
    ways = ["1=hot, 0=cold", ["0=cold", "1=hot"], {0: "cold", 1: "hot"}]
    words = tiny().model.predict("tea", labels="hot,cold").probabilities
    for labels in ways:
        found = tiny().model.predict("tea", labels=labels).probabilities
        assert found == pytest.approx({"1": words["hot"], "0": words["cold"]})


def test_braces_in_a_text_stay_text(tiny, prompts):
    tiny().model.predict("{pair} {label} {0}", pair="{text}", labels="a,b", template="{text}/{pair}{x} {label}")
    assert prompts[-1] == "{pair} {label} {0}/{text}{x}"


def test_examples_are_balanced_seeded_and_shown_with_their_words(tiny, prompts, examples):
    for seed in 1, 1, 2:
        tiny().model.predict("dog", examples=examples, labels="0=cold,1=hot", shots=4, seed=seed, template=TEMPLATE)
    first, again, other = [prompt for prompt in prompts if prompt.endswith("dog is")][::2]
    assert re.fullmatch(r"((tea \d+ is hot|fox \d is cold)\n\n){4}dog is", first)
    assert first.count("fox") == 2
    assert first == again != other


def test_examples_give_the_labels_and_leave_room_for_a_long_text(tiny, prompts, examples):
    found = tiny().model.predict("dog " * 500, examples=examples, shots=100, template=TEMPLATE)
    assert found.cut and list(found.probabilities) == ["0", "1"]
    assert re.fullmatch(r"(\w+ \d+ is \d\n\n){5,}(dog ){5,}is", prompts[-1])
    assert len(tiny().model.encode(prompts[-1])) <= 150


def test_with_examples_the_prior_makes_the_labels_even_on_as_many_rows_of_each(tiny, tmp_path):
    texts = ["hot tea", "the fox", "cold water", "a dog"]
    (tmp_path / "few.csv").write_text("text,label\n" + "".join(map("{},{}\n".format, texts, "abab", strict=True)))
    results = tiny().model.predict(texts, examples=tmp_path / "few.csv", template=TEMPLATE)
    odds = [np.divide(*found.probabilities.values()) for found in results]
    assert np.prod(odds) == pytest.approx(1) and np.std(odds) > 0.01


@pytest.mark.parametrize("family", ["gpt1", "gpt2"])
def test_after_examples_a_label_is_as_likely_as_it_makes_the_text(tiny, tmp_path, family):
    (tmp_path / "few.csv").write_text("text,label\nthe tea,hot\n")
    shown, words = "This text is hot\nText: the tea\n\n", ["hot", "cold"]
    expected = [sum(logprobs(tiny(family), f"{shown}This text is {word}\nText:", "a lazy dog")) for word in words]
    found = tiny(family).model.predict("a lazy dog", labels=words, examples=tmp_path / "few.csv")
    assert list(found.probabilities.values()) == pytest.approx(softmax(expected), abs=1e-4)
    assert tiny(family).model.predict("dog " * 500, labels=words, examples=tmp_path / "few.csv").cut


def test_a_template_that_ends_with_the_text_scores_the_text():
    found = nextword.load("coffee").predict("like cold", labels="I,coffee", template="{label} {text}")
    assert found.probabilities["I"] == pytest.approx(0.35 * 0.45 / (0.35 * 0.45 + 0.55 * 0.65))


def test_with_many_labels_the_text_is_read_once(tiny, prompts, examples):
    tiny().model.predict("dog", labels=list(map(str, range(17))), examples=examples, shots=1)
    assert prompts[-1].endswith("Text: dog\nThis text is")


def test_examples_may_be_read_beforehand(tiny, examples):
    read = read_examples(examples, "classify", text=1)
    assert tiny().model.predict(np.array(["dog"]), examples=read) == [tiny().model.predict("dog", examples=examples)]
    with pytest.raises(NextwordError, match="must include those of the examples: '0', '1'"):
        tiny().model.predict("dog", examples=read, labels="hot,cold")


def test_a_row_that_is_judged_is_never_shown_as_an_example(tiny, prompts, examples, tmp_path):
    (tmp_path / "dev.csv").write_text("text,label\nFox 1,0\nfox 2,0\n")
    assert nextword.evaluate(tiny().model, tmp_path / "dev.csv", examples=examples, template=TEMPLATE).count == 2
    assert re.findall(r"fox (\d) is 0", prompts[-1]) == ["3"]
    with pytest.raises(NextwordError, match="also in the file to judge"):
        nextword.evaluate(tiny().model, examples, examples=examples)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "is not tuned.*--labels"),
        ({"labels": "good"}, "two or more"),
        ({"labels": "good,,bad"}, "none of them empty"),
        ({"labels": "good,GOOD"}, "must differ"),
        ({"labels": "0=good,1=good"}, "must differ"),
        ({"labels": 3}, "list of strings"),
        ({"labels": "a,b", "choices": ["a", "b"]}, "Leave out --labels"),
        ({"labels": "a,b", "shots": 3}, "no examples for --shots"),
        ({"labels": "a,b", "template": "{label} {text}."}, "end with"),
        ({"labels": "a,b", "template": "{text} {label} {text}"}, "its one {text}"),
        ({"choices": ["a", "b"], "template": "{label} {text}"}, "end with its one {label}"),
        ({"labels": "a,b", "template": "{text} {pair} {label}"}, "needs --pair"),
        ({"labels": "a,b", "pair": "tea", "template": TEMPLATE}, "and {pair}"),
        ({"labels": "a,b", "template": "z " * 200 + TEMPLATE}, "too long"),
        ({"labels": "a,b", "task": "similarity"}, "one of classify, entail, choice"),
        ({"examples": [("tea", "a")]}, "path of a labelled file"),
    ],
)
def test_what_cannot_be_asked_is_refused(tiny, keywords, message):
    with pytest.raises(NextwordError, match=message):
        tiny().model.predict("tea", **keywords)


def test_labels_that_the_file_lacks_are_not_matched_by_guessing(tiny, examples):
    with pytest.raises(NextwordError, match=r"line 2: Its label '1' is none of.*0=negative,1=positive"):
        nextword.evaluate(tiny().model, examples, labels="positive,negative")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt1", "gpt2"])
def test_zero_shot_sentiment_is_well_above_chance(data, name):
    assert nextword.evaluate(name, data / "sst-2/dev.tsv", labels="0=negative,1=positive").accuracy >= 0.62
