"""The log-probability of given text, by the chain rule."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from nextword.api.sources import Parts, Prompt, each
from nextword.decoding.seam import Ask, Asking, Scores
from nextword.decoding.task import Task
from nextword.decoding.tokens import Alternatives, Tokens
from nextword.errors import NextwordError
from nextword.runtime import Engine, Job, scheduler

type Take[T] = Callable[[list[int], int, Scores], T]  # from a window, a position in it, and the next token's scores
Likelihood = tuple[float, Alternatives]  # a token's log-probability, and the likeliest tokens in its place

IMPOSSIBLE = -9999  # the log-probability of -inf in JSON, which has no infinities


@dataclass(frozen=True)
class Score:
    tokens: list[int]
    logprobs: list[float]
    logprob: float
    perplexity: float


def score(model: Parts, texts: list[Prompt], context: Prompt) -> list[Score]:
    pairs = each("Text", partial(split, model, context), texts)
    results = []
    for (_, ids), logprobs in zip(pairs, read_pairs(model.engine, pairs, logprob_of_next), strict=True):
        total = math.fsum(logprobs)
        results.append(Score(ids, logprobs, total, perplexity(total, len(ids))))
    return results


def perplexity(logprob: float, count: int) -> float:
    return math.exp(-logprob / count) if -logprob / count < 700 else math.inf


def logits(model: Parts, ids: list[int]) -> NDArray[np.float32]:
    if len(ids) > model.engine.context:
        raise NextwordError(
            f"There are {len(ids)} tokens, and the context of {model.name} holds {model.engine.context}."
        )
    result = np.empty((len(ids), model.vocabulary), np.float32)

    def copy(position: int, scores: Scores) -> None:
        result[position] = scores.logits[: model.vocabulary]

    list(scheduler.run([Job(_read(model.engine, ids, 0, copy), {model.engine: len(ids)})]))
    return result


def split(model: Parts, context: Prompt, text: Prompt) -> tuple[list[int], list[int]]:
    if isinstance(context, str) and isinstance(text, str):
        before, ids = map(model.checked, model.tokenizer.encode_joined(context, text))
    elif isinstance(text, str):  # what the tokenizer would put before a text is not part of it
        before = model.checked(context)
        ids = model.checked(model.tokenizer.encode_joined("", text)[1])
    else:
        before, ids = model.ids(context), model.checked(text)
    if not ids:
        raise NextwordError("A text to score has no tokens. Give text that is not empty.")
    return before or model.start(), ids


def read_pairs[T](engine: Engine, pairs: list[tuple[list[int], list[int]]], take: Take[T]) -> Iterator[list[T]]:
    """For each context and text, what `take` gives for each token of the text."""
    jobs = chain.from_iterable(windows(engine, before, [ids], take) for before, ids in pairs)
    with closing(scheduler.run(jobs)) as parts:
        for _, ids in pairs:
            taken: list[T] = []
            while len(taken) < len(ids):
                taken += next(parts)
            yield taken


def windows[T](
    engine: Engine, before: list[int], parts: Iterable[list[int]], take: Take[T], stride: int | None = None
) -> Iterator[Job[list[T]]]:
    """Read a text that comes in parts, each token once. Past the context, a window moves on by `stride` tokens."""
    stride = stride or (engine.context + 1) // 2
    held, scored = list(before), len(before)
    for part in chain(parts, [None]):
        held += part or []
        while scored < len(held):
            end = max(engine.context + 1, scored + stride)
            if end > len(held) and part is not None:
                break  # only the last window may take a shorter step
            end = min(end, len(held))
            start = max(0, end - 1 - engine.context)
            window = held[start:end]  # its last token is only predicted, so it needs no position
            yield Job(_read(engine, window[:-1], scored - start - 1, partial(take, window)), {engine: len(window)})
            scored = end
        passed = max(0, scored - 1 - engine.context)
        held, scored = held[passed:], scored - passed


def logprob_of_next(ids: list[int], position: int, scores: Scores) -> float:
    return scores.logprob(ids[position + 1])


def prompt_job(engine: Engine, task: Task) -> Job[list[Likelihood]]:
    """For each token of the task's prompt but the first, which has nothing to be predicted from."""
    ids = task.prompt.ids.tolist()

    def take(position: int, scores: Scores) -> Likelihood:
        return logprob_of_next(ids, position, scores), task.likeliest(scores)

    return Job(_read(engine, ids[:-1], 0, take), {engine: len(ids)})


def _read[T](engine: Engine, ids: list[int], first: int, take: Callable[[int, Scores], T]) -> Asking[list[T]]:
    """Take something from the scores after each position from `first` on. Only one pass's logits exist at a time."""
    taken: list[T] = []
    for start in range(first, len(ids), engine.backend.max_rows):
        end = min(start + engine.backend.max_rows, len(ids))
        taken += map(take, range(start, end), (yield [Ask(engine, Tokens(ids[:end]), last=end - start)]), strict=True)
    return taken
