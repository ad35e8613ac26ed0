"""What a model computes on its way to the next token: hidden states, embeddings and attention."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from nextword.api.sources import Parts, Prompt, each
from nextword.decoding.seam import Ask, Asking, Wanted
from nextword.decoding.tokens import Tokens
from nextword.errors import NextwordError
from nextword.runtime import Job, scheduler
from nextword.spec import ModelSpec

Array = NDArray[np.float32]
Pooling = Literal["mean", "last"]

MAX_ATTENTION_BYTES = 2**31


def hidden_job(model: Parts, ids: list[int], last: int) -> Job[Array]:
    """The [last, width] hidden states of the last tokens. It skips the output head."""
    return _job(model, _fitting(model, ids), last, "hidden", np.stack)


def hidden(model: Parts, ids: list[int]) -> Array:
    [result] = scheduler.run([hidden_job(model, ids, len(ids))])
    return result


def embedding_job(model: Parts, ids: list[int], pooling: Pooling) -> Job[Array]:
    last = len(ids) if pooling == "mean" else 1
    return _job(model, _fitting(model, ids), last, "hidden", lambda rows: np.stack(rows).mean(axis=0))


def embed(model: Parts, texts: list[Prompt], pooling: Pooling, truncate: bool) -> Array:
    if pooling not in get_args(Pooling):
        raise NextwordError(f"pooling must be mean or last, not {pooling!r}.")
    row = np.dtype((np.float32, (_spec(model).width,)))
    most, remedy = model.engine.context if truncate else None, "Shorten it, or keep its start with --truncate."
    encoded = each("Text", lambda text: _fitting(model, model.ids(text)[:most], remedy), texts)
    return np.fromiter(scheduler.run(embedding_job(model, ids, pooling) for ids in encoded), row, len(encoded))


def attention_job(model: Parts, ids: list[int]) -> Job[Array]:
    spec, count = _spec(model), len(_fitting(model, ids))
    if count > (most := int((MAX_ATTENTION_BYTES / (4 * spec.layers * spec.heads)) ** 0.5)):
        raise NextwordError(f"The attention among {count} tokens would take over 2 GiB. Give at most {most}.")

    def square(rows: list[Array]) -> Array:
        weights = np.zeros((spec.layers, spec.heads, count, count), np.float32)
        for position, row in enumerate(rows):
            weights[:, :, position, : row.shape[-1]] = row
        return weights

    return _job(model, ids, count, "attention", square)


def attention(model: Parts, ids: list[int]) -> Array:
    [result] = scheduler.run([attention_job(model, ids)])
    return result


def _spec(model: Parts) -> ModelSpec:
    if model.spec is None:
        raise NextwordError(f"{model.name} is a table model, with no hidden states or attention. Use a transformer.")
    return model.spec


def _fitting(model: Parts, ids: list[int], remedy: str = "Shorten it, or split it.") -> list[int]:
    _spec(model)
    if not ids:
        raise NextwordError("The text has no tokens. Give text that is not empty.")
    if len(ids) > model.engine.context:
        raise NextwordError(
            f"The text has {len(ids)} tokens, and the context of {model.name} holds {model.engine.context}. {remedy}"
        )
    return ids


def _job[T](model: Parts, ids: list[int], last: int, wants: Wanted, finish: Callable[[Any], T]) -> Job[T]:
    def search() -> Asking[T]:
        return finish((yield [Ask(model.engine, Tokens(ids), last, wants)]))

    return Job(search(), {model.engine: len(ids)})
