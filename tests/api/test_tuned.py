import json
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch

import nextword
from nextword import NextwordError
from tests.chatting import user, write_template
from tests.tiny import FAMILIES, save_tiny_model
from tests.tuned import DELIMITER, END, START, save_tuned, softmax

LABELS = ("spam", "ham", "eggs")  # not sorted, so that the stored order must be used
A, B = "I like cold coffee", "Rivers run through quiet valleys"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    @cache
    def make(task, labels=(), family="gpt2", **stored):
        made = save_tuned(tmp_path_factory.mktemp(task), task, labels, family, **stored)
        return nextword.load(made.folder, precision="full"), made

    return make


def shares(names, logits):
    return pytest.approx(dict(zip(names, softmax(logits), strict=True)), abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_classifier_reads_the_end_token_as_transformers_computes_it(tuned, family):
    model, made = tuned("classify", LABELS, family)
    texts = [A, f"  {B} ", "one <|endoftext|> two"]
    for text, found in zip(texts, model.predict(texts), strict=True):
        logits = made.head(made.state(model.encode(text.strip())))
        assert found.probabilities == shares(LABELS, logits)
        assert (found.label, found.score, found.cut) == (LABELS[logits.argmax()], None, False)
        assert model.predict(text) == found


def test_entailment_reads_the_text_and_then_the_hypothesis(tuned):
    model, made = tuned("entail", LABELS)
    forth, back = model.predict([A, B], pair=[B, A])
    assert forth.probabilities == shares(LABELS, made.head(made.state(model.encode(A), model.encode(B))))
    assert back.probabilities == shares(LABELS, made.head(made.state(model.encode(B), model.encode(A))))


def test_similarity_sums_both_orders_and_gives_a_score_on_the_files_scale(tuned):
    model, made = tuned("similarity", score_mean=2.5, score_scale=1.5)
    a, b = model.encode(A), model.encode(B)
    [output] = made.head(made.state(a, b) + made.state(b, a))
    assert model.predict(A, pair=B).score == pytest.approx(2.5 + 1.5 * output, abs=1e-4)
    assert model.predict(A, pair=B) == model.predict(B, pair=A)
    model, made = tuned("similarity", LABELS)
    assert model.predict(A, pair=B).probabilities == shares(LABELS, made.head(made.state(a, b) + made.state(b, a)))


def test_choices_share_one_scorer_and_may_differ_in_number(tuned):
    model, made = tuned("choice")
    offered = [["tea", "hot water"], ["one", "two", "three", "two"]]
    for text, choices, found in zip([A, B], offered, model.predict([A, B], choices=offered), strict=True):
        logits = [made.head(made.state(model.encode(text), model.encode(choice)))[0] for choice in choices[:3]]
        assert found.probabilities == shares(choices[:3], logits)


def test_a_long_text_is_cut_before_its_end_token(tuned):
    model, made = tuned("classify", LABELS)
    found = model.predict(A * 100)
    assert found.cut
    assert found.probabilities == shares(LABELS, made.head(made.state(model.encode(A * 100)[:148])))


def test_an_answer_is_the_greedy_text_between_the_delimiter_and_the_end(tuned):
    model, made = tuned("complete")
    ended = 0
    for prompt in A, B, "one", "two", "Hello", "Well", "fox", "dog":
        generated = model.generate(prompt, strategy=nextword.Greedy(), max_new_tokens=200)
        ids, answer = [START, *model.encode(prompt), DELIMITER], generated.tokens
        with torch.no_grad():
            logits = made.reference(torch.tensor([ids + answer])).logits[0, len(ids) - 1 : -1]
        logits[:, [START, DELIMITER]] = -np.inf
        assert (generated.prompt, answer) == (prompt, logits.argmax(-1).tolist())
        assert END not in answer[:-1]
        ended += answer[-1] == END
        found = model.predict(prompt)
        assert (found.label, found.cut) == (generated.text.strip(), answer[-1] not in (END, 300))
    assert ended


@pytest.mark.parametrize("family", FAMILIES)
def test_generating_never_writes_a_task_token(tuned, family):
    model, _ = tuned("classify", LABELS, family)
    assert np.exp(model.score([START], context=A).logprob) > 0
    strategies = [
        nextword.Sample(temperature=5),
        nextword.Beam(3),
        nextword.Speculative("lookup", nextword.Sample(temperature=5)),
        nextword.Contrastive(model),
    ]
    for strategy in strategies:
        settings = {"strategy": strategy, "logit_bias": {END: 50.0}, "alternatives": 304, "max_new_tokens": 30}
        result = model.generate([START, 5, END, 5], seed=0, **settings)
        assert result.tokens and max(result.tokens) < START


@pytest.mark.parametrize(
    ("task", "text", "keywords", "message"),
    [
        ("classify", A, {"pair": B}, "takes no --pair"),
        ("classify", A, {"choices": ["a", "b"]}, "takes no --choice"),
        ("classify", A, {"labels": "a,b"}, "is tuned.*--labels"),
        ("classify", A, {"task": "entail"}, "tuned for the task classify"),
        ("classify", A, {"label": 2}, "no file for --label"),
        ("classify", A, {"lables": 2}, "no keyword lables"),
        ("classify", [A, " "], {}, "Text 2.*empty"),
        ("classify", [A, 7], {}, "Text 2: Expected text"),
        ("classify", "\ud800", {}, "not valid Unicode"),
        ("entail", A, {}, "needs --pair"),
        ("entail", [A, B], {"pair": [A]}, "2 texts and 1 of pair"),
        ("choice", A, {"choices": ["a"]}, "2 to 2,000 choices"),
        ("choice", A, {"choices": "ab"}, "2 to 2,000 choices"),
    ],
)
def test_what_does_not_suit_the_task_is_refused(tuned, task, text, keywords, message):
    model, _ = tuned(task) if task == "choice" else tuned(task, LABELS)
    with pytest.raises(NextwordError, match=message):
        model.predict(text, **keywords)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2"),
        ({"labels": ["a", "b"]}, "does not describe its weights"),
        ({"labels": ["a", "a", "b"]}, "damaged"),
        ({"end": 304}, "does not describe its weights"),
        ({"end": 7}, "does not describe its weights"),
        ({"task": "sing"}, "damaged"),
        ({"columns": None}, "damaged"),
        ({"start": "301"}, "damaged"),
    ],
)
def test_a_record_that_does_not_fit_the_weights_is_refused(tuned, tmp_path, change, message):
    folder = shutil.copytree(tuned("classify", LABELS)[1].folder, tmp_path / "copy")
    (folder / "nextword.json").write_text(json.dumps(json.loads((folder / "nextword.json").read_text()) | change))
    with pytest.raises(NextwordError, match=message):
        nextword.load(folder)


def test_eval_keeps_the_models_label_order_whatever_the_files(tuned, tmp_path):
    model, _ = tuned("classify", LABELS)
    texts, right = [A, B, "one", "two", "three"], ["eggs", "HAM", "eggs", "eggs", "ham"]
    (tmp_path / "dev.csv").write_text("label,text\n" + "".join(map("{},{}\n".format, right, texts, strict=True)))
    pairs = [(label.lower(), found.label) for label, found in zip(right, model.predict(texts), strict=True)]
    result = nextword.evaluate(model, tmp_path / "dev.csv")
    assert result.confusion == [[pairs.count((row, column)) for column in LABELS] for row in LABELS]
    assert (result.count, result.labels, result.majority_baseline) == (5, list(LABELS), 0.6)
    assert result.accuracy == sum(a == b for a, b in pairs) / 5
    assert nextword.evaluate(model, tmp_path / "dev.csv", task="perplexity").perplexity > 1


def test_eval_of_scores_choices_and_answers(tuned, tmp_path):
    def judged(model, rows):
        (tmp_path / "dev.json").write_text(json.dumps(rows))
        return nextword.evaluate(model, tmp_path / "dev.json")

    texts = [A, B, "one", "two"]
    model, _ = tuned("similarity", score_mean=2.5, score_scale=1.5)
    result = judged(model, [{"s1": t, "s2": A, "score": -np.exp(model.predict(t, pair=A).score)} for t in texts])
    assert (result.spearman, result.accuracy) == (pytest.approx(-1), None)
    assert -1 < result.pearson < -0.5

    model, _ = tuned("choice")
    chosen = [found.label for found in model.predict(texts, choices=["tea", "fox"])]
    chosen[0] = {"tea": "fox", "fox": "tea"}[chosen[0]]
    rows = [{"question": t, "choices": ["tea", "fox"], "answer": c} for t, c in zip(texts, chosen, strict=True)]
    assert judged(model, rows).accuracy == 0.75

    model, _ = tuned("complete")
    answers = [(text, found.label) for text, found in zip(texts, model.predict(texts), strict=True) if found.label]
    rows = [{"prompt": text, "answer": answer} for text, answer in [*answers, (A, "something else")]]
    assert answers and judged(model, rows).accuracy == len(answers) / len(rows)


def test_predicting_does_not_import_torch(tuned):
    folder = tuned("classify", LABELS)[1].folder
    code = "import sys, nextword; nextword.load(sys.argv[1], precision='full').predict('tea'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code, folder], capture_output=True, text=True, check=True).stdout
    assert "nextword.api.tuned" in modules.split()
    assert not {"torch", "openpyxl"} & set(modules.split())


def test_truncating_keeps_the_frame(tuned):
    model, _ = tuned("complete")
    settings = {"max_new_tokens": 10, "seed": 0}
    expected = model.generate([START, *model.encode(A * 50)[-138:], DELIMITER], **settings)
    for prompt in A * 50, [START, *model.encode(A * 50), DELIMITER]:
        assert model.generate(prompt, truncate=True, **settings).logprobs == expected.logprobs


def test_a_text_with_a_context_is_scored_as_an_answer_was_in_training(tuned):
    model, made = tuned("complete")
    answer = model.encode(f" {B}")
    with torch.no_grad():
        logits = made.reference(torch.tensor([[START, *model.encode(A), DELIMITER, *answer]])).logits[0]
    expected = logits.log_softmax(-1)[-len(answer) - 1 : -1][range(len(answer)), answer].tolist()
    for found in model.score([B, f" {B}", answer], context=f"{A} "):
        assert (found.tokens, found.logprobs) == (answer, pytest.approx(expected, abs=1e-4))
    generated = model.generate(A, seed=0, max_new_tokens=5)
    assert model.score(generated.tokens, context=A).logprobs == generated.logprobs
    assert model.score(B) == model.score(model.encode(B))
    with pytest.raises(NextwordError, match="not valid Unicode"):
        model.score(B, context="\ud800")
    with pytest.raises(NextwordError, match=r"Text 2.*no tokens"):
        model.score([B, " "], context=A)


@pytest.mark.parametrize("has_template", [False, True])
def test_each_turn_of_a_chat_is_framed_alone(tmp_path, has_template):
    save_tuned(tmp_path, "complete")
    if has_template:
        write_template(tmp_path)
    model = nextword.load(tmp_path, precision="full")
    assert nextword.chat_prompt(model, [user(f"{A}\n")]) == [START, *model.encode(A), DELIMITER]
    settings = {"seed": 0, "max_new_tokens": 5, "logit_bias": dict.fromkeys(model.encode(" the"), 50.0)}
    chat = nextword.Chat(model, **settings)
    for text in A, B:
        expected = model.generate(text, **settings)
        assert expected.text.startswith(" ")
        assert "".join(chat.stream(text)) == chat.reply.text == expected.text.lstrip()
        assert chat.reply.logprobs == expected.logprobs
    with pytest.raises(NextwordError, match=r"one prompt at a time.*Leave out the system message"):
        nextword.Chat(model, "Be brief.")


def test_a_base_is_refused_as_a_draft_for_lacking_the_task_tokens(tuned, tmp_path):
    model, _ = tuned("complete")
    save_tiny_model(tmp_path, "gpt2")
    base = nextword.load(tmp_path, precision="full")
    for one, other in (model, base), (base, model):
        with pytest.raises(NextwordError, match="lacks its three task tokens") as refused:
            one.companion(other)
        assert str(refused.value).startswith(f"{model.name} is tuned")
    with pytest.raises(NextwordError, match="same tokenizer"):
        model.companion("coffee")
    assert model.companion(tuned("classify", LABELS)[0]).tuning.task == "classify"
