"""How well a model does on a file."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from math import fsum, log
from typing import Any, Literal, cast, get_args

from nextword.api import scoring
from nextword.api.keywords import flags, given, sort_keywords
from nextword.api.model import Model, loaded
from nextword.api.prediction_files import answer, check_readable
from nextword.api.questions import Questions, about_file
from nextword.api.sources import Name, Parts, each
from nextword.api.tokenizers import Files, read_corpus
from nextword.backends import Precision
from nextword.decoding.seam import Scores
from nextword.errors import NextwordError, check_number
from nextword.progress import meter
from nextword.runtime import scheduler
from nextword.text.metrics import Evaluation as Evaluation
from nextword.text.metrics import judge_answers, judge_classes, judge_scores, judge_texts
lazy from nextword.text.corpus import Corpus
lazy from nextword.text.cutting import encode_documents

Task = Literal["perplexity", "last-word", "classify", "entail", "similarity", "choice", "complete"]


def evaluate(
    model: Name | Model,
    file: Files,
    *,
    task: Task | None = None,
    stride: int | None = None,
    precision: Precision | None = None,
    threads: int | None = None,
    device: str | None = None,
    revision: str | None = None,
    **keywords: Any,
) -> Evaluation:
    """Measure a model, named or loaded, on a labelled file or on text.

    A tuned model is judged on its own task, and any other on its perplexity unless it is given `labels`, `examples` or
    `choices`. The other keywords are those of `predict_file`.
    "perplexity" scores every token of a file, a folder or a list of them once, in windows that move on by `stride`
    tokens (half the context). "last-word" has the model finish each line's passage, as in LAMBADA.
    """
    if task not in (None, *get_args(Task)):
        raise NextwordError(f"task must be one of {', '.join(get_args(Task))}, not {task!r}.")
    columns, asking = sort_keywords(keywords)
    for_labels = [name for name in given(columns) + given(asking) if name != "encoding"]
    if task in ("perplexity", "last-word") and for_labels:
        raise NextwordError(f"The {task} task reads no labels or columns. Leave out {flags(for_labels)}.")
    if stride is not None:
        check_number("stride", stride, 1, whole=True)
        _check_stride(task or "perplexity")
    check_readable(file, asking.examples)
    parts = loaded(model, precision=precision, threads=threads, device=device, revision=revision)._parts
    if task is None and not (parts.tuning or for_labels):
        task = "perplexity"
    if task == "perplexity":
        return _perplexity(parts, read_corpus(file, columns.encoding), stride)
    if task == "last-word":
        return _last_word(parts, read_corpus(file, columns.encoding))
    if stride is not None:
        _check_stride(parts.tuning.task if parts.tuning else "labelling")
    return _labelled(about_file(parts, cast(Name, file), task, columns, asking, labelled=True))


def _check_stride(task: str) -> None:
    if task != "perplexity":
        raise NextwordError(f"stride must be left out of the {task} task. It applies only to perplexity.")


def _labelled(questions: Questions) -> Evaluation:
    rows, found = questions.rows, answer(questions)
    right: list[Any] = [row.label for row in rows]
    predicted = [result.label or "" for result in found]
    if questions.labels:
        index = {label: place for place, label in enumerate(questions.labels)}
        return judge_classes([index[label] for label in right], [index[label] for label in predicted], questions.labels)
    if questions.task == "similarity":
        return judge_scores(right, [result.score or 0.0 for result in found])
    if questions.task == "choice":  # of two choices with the same text, either is right
        places = zip(rows, right, predicted, strict=True)
        return judge_answers(
            right, [at if row.choices[at] == text else row.choices.index(text) for row, at, text in places]
        )
    return judge_texts(right, predicted)


def _perplexity(model: Parts, corpus: Corpus, stride: int | None) -> Evaluation:
    if stride is not None:
        check_number("stride", stride, 1, model.engine.context, whole=True)
    # Tokenizing twice costs little beside the model, sizes the progress line, and finds a bad token at once.
    count = sum(len(model.checked(ids)) for document in _encoded(model, corpus) for ids in document)
    if not count:
        raise NextwordError(f"{model.name} finds no tokens in {corpus.name}. Give it text.")
    before = list(model.tokenizer.before) or model.start()
    jobs = (
        job
        for document in _encoded(model, corpus)
        for job in scoring.windows(model.engine, before, document, scoring.logprob_of_next, stride)
    )
    total = 0.0
    with meter(f"Scoring {count:,} tokens", count) as advance, closing(scheduler.run(jobs)) as windows:
        for logprobs in windows:
            total += fsum(logprobs)
            advance(len(logprobs))
    return Evaluation(count, perplexity=scoring.perplexity(total, count), bits_per_byte=-total / log(2) / corpus.bytes)


def _encoded(model: Parts, corpus: Corpus) -> Iterator[Iterator[list[int]]]:
    """Each document's ids in parts, without those that the tokenizer puts first, which are given and not predicted."""
    framing = len(model.tokenizer.before)
    for _, pieces in groupby(encode_documents(model.tokenizer, corpus.documents()), lambda pair: pair[0].document):
        yield (ids[framing:] if piece.starts else ids for piece, ids in pieces)


def _last_word(model: Parts, corpus: Corpus) -> Evaluation:
    """As in lm-evaluation-harness: a word is right if each token of it is the likeliest, and perplexity is by word."""
    pairs = each("Passage", partial(_split_last_word, model), list(corpus.rows()))
    if not pairs:
        raise NextwordError(f"{corpus.name} has only blank lines. Give one passage a line.")
    right, total = 0, 0.0
    with meter(f"Finishing {len(pairs):,} passages", len(pairs)) as advance:
        for word in scoring.read_pairs(model.engine, pairs, _judge):
            total += fsum(logprob for logprob, _ in word)
            right += all(likeliest for _, likeliest in word)
            advance(1)
    return Evaluation(len(pairs), accuracy=right / len(pairs), perplexity=scoring.perplexity(total, len(pairs)))


def _split_last_word(model: Parts, row: str) -> tuple[list[int], list[int]]:
    passage = row.rstrip()
    context = passage.rpartition(" ")[0].rstrip()
    if not context:
        raise NextwordError(f"{passage[:40]!r} has nothing before its last word. Give two words or more.")
    before, word = scoring.split(model, context, passage[len(context) :])
    return before, word[: len(word) - len(model.tokenizer.after)]


def _judge(window: list[int], position: int, scores: Scores) -> tuple[float, bool]:
    token = window[position + 1]
    return scores.logprob(token), int(scores.logits.argmax()) == token
