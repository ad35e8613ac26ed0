"""`load`, and the `Model` that it returns."""

import os
from collections.abc import Iterator, Sequence
from numbers import Number
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from nextword.api import predictions, scoring, states, tuned
from nextword.api.devices import choose_device
from nextword.api.drafts import narrow_draft
from nextword.api.generation import Generation, Request, Stream
from nextword.api.keywords import sort_keywords
from nextword.api.predictions import Prediction
from nextword.api.questions import Questions, about_texts
from nextword.api.scoring import Score
from nextword.api.settings import Settings, read_settings
from nextword.api.sources import Name, Parts, Prompt, check_hardware, each, encode, is_list, load_parts, open_source
from nextword.backends import Precision
from nextword.decoding.speculative import SELF, Speculative
from nextword.decoding.task import Strategy
from nextword.errors import NextwordError
from nextword.runtime import scheduler

Batch = list[str] | list[Prompt] | tuple[Prompt, ...] | Sequence[Sequence[int]]  # Sequence[str] would admit a str


def load(
    model: Name,
    *,
    precision: Precision = "high",
    threads: int | None = None,
    device: str = "cpu",
    revision: str | None = None,
) -> Model:
    """Load an alias such as "gpt2", a Hugging Face id, a folder, or a table model's JSON file.

    `precision` is a promise about the mean KL divergence from fp32: none at "full", at most 1e-4 at "high", and at
    most 2e-3 at "fast". `device` is "cpu", "cuda", "cuda:N", "mps", or "auto" for a GPU if there is one.
    """
    check_hardware(precision, threads)
    device = choose_device(device)
    source = open_source(model, revision)
    return Model(load_parts(os.fspath(model), source, precision, threads, device), precision, threads, device)


def loaded(model: Name | Model, **loading: Any) -> Model:
    """A model as it is, or loaded by name with those of `load`'s keywords that are not None."""
    loading = {name: value for name, value in loading.items() if value is not None}
    if isinstance(model, Model) and loading:
        raise NextwordError(f"The model is loaded already. Give {' and '.join(loading)} to `load` instead.")
    return model if isinstance(model, Model) else load(model, **loading)


class Model:
    """A language model. A prompt or a text is a string or a list of token ids. Any thread may call it at any time."""

    def __init__(self, parts: Parts, precision: Precision, threads: int | None, device: str = "cpu") -> None:
        self.name, self.precision, self.device = parts.name, precision, device
        self.vocabulary, self.context = parts.vocabulary, parts.engine.context
        self.tuning = parts.tuning  # None, unless `finetune` made it
        self._parts, self._threads = parts, threads
        self._companions: dict[object, Model] = {}

    def __repr__(self) -> str:
        return f"<nextword.Model {self.name}, {self.precision} precision>"

    @overload
    def generate(self, prompt: Prompt = "", *, samples: None = None, **settings: Any) -> Generation: ...
    @overload
    def generate(self, prompt: Prompt | Sequence[Prompt] = "", **settings: Any) -> list[Generation]: ...
    def generate(self, prompt: Prompt | Sequence[Prompt] = "", **settings: Any) -> Generation | list[Generation]:
        """Continue a prompt, or a list of them in one batch. A list, or `samples`, gives a flat list of results.

        The keywords are `strategy`, `max_new_tokens`, `min_new_tokens`, `samples`, `stop`, `seed`, `truncate`,
        `special_tokens`, `alternatives`, `trace`, `logit_bias`, `repetition_penalty`, `presence_penalty`,
        `frequency_penalty` and `no_repeat_ngram`.
        """
        results = list(self.generate_each(_listed(prompt), **settings))
        return results[0] if _is_one(prompt) and settings.get("samples") is None else results

    def generate_each(self, prompts: Sequence[Prompt], **settings: Any) -> Iterator[Generation]:
        """Like `generate` on a list, but hand over each result, in order, as soon as it is there."""
        requests = self._requests(_listed(prompts), read_settings(settings))
        jobs = (request.job(task) for request in requests for task in request.tasks())
        return (result for results in scheduler.run(jobs) for result in results)

    def stream(self, prompt: Prompt = "", **settings: Any) -> Stream:
        """Like `generate` on one prompt, but yield the text in pieces."""
        if not _is_one(prompt) or settings.get("samples") not in (None, 1):
            raise NextwordError("A stream is one continuation of one prompt. Use generate for several.")
        return Stream(*self._requests([prompt], read_settings(settings)))

    @overload
    def score(self, text: Prompt, context: Prompt = "") -> Score: ...
    @overload
    def score(self, text: Batch, context: Prompt = "") -> list[Score]: ...
    def score(self, text: Prompt | Sequence[Prompt], context: Prompt = "") -> Score | list[Score]:
        """The log-probability of each token of a text of any length, after `context`. A list gives a list."""
        results = scoring.score(self._parts, *tuned.to_score(self._parts, _listed(text), context))
        return results[0] if _is_one(text) else results

    @overload
    def predict(self, text: str, **keywords: Any) -> Prediction: ...
    @overload
    def predict(self, text: list[str] | tuple[str, ...], **keywords: Any) -> list[Prediction]: ...
    def predict(self, text: str | Sequence[str], **keywords: Any) -> Prediction | list[Prediction]:
        """Label a text, or a list of them in one batch.

        `pair` is the second text, and `choices` lists the answers to choose among: one for all texts, or one for each.
        A model that is not tuned needs `choices`, `labels` or `examples`, and takes `template`, `shots` and `seed`.
        """
        results = list(predictions.run(self._questions(text, **keywords).works()))
        return results[0] if isinstance(text, str) else results

    def logits(self, tokens: Prompt) -> NDArray[np.float32]:
        """[tokens, vocabulary]: row i scores the token that follows token i."""
        return scoring.logits(self._parts, self._parts.ids(tokens))

    def hidden(self, tokens: Prompt) -> NDArray[np.float32]:
        """[tokens, width]: each token's last hidden state, which is what the output head reads."""
        return states.hidden(self._parts, self._parts.ids(tokens))

    def embed(
        self, text: Prompt | Sequence[Prompt], pooling: states.Pooling = "mean", *, truncate: bool = False
    ) -> NDArray[np.float32]:
        """[width]: the mean of a text's last hidden states, or its last token's. A list gives [texts, width].

        With `truncate`, a text that is longer than the context loses its end.
        """
        vectors = states.embed(self._parts, _listed(text), pooling, truncate)
        return vectors[0, :] if _is_one(text) else vectors

    def attention(self, tokens: Prompt) -> NDArray[np.float32]:
        """[layers, heads, tokens, tokens]: row i is how token i divides its attention among tokens 0 to i."""
        return states.attention(self._parts, self._parts.ids(tokens))

    def encode(self, text: str, *, special_tokens: bool = False) -> list[int]:
        return encode(self._parts.tokenizer, text, special_tokens)

    def decode(self, tokens: Sequence[int]) -> str:
        return self._parts.tokenizer.decode(self._parts.checked(tokens))

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        """A readable string for each token."""
        return self._parts.tokenizer.pieces(self._parts.checked(tokens))

    def companion(self, other: object, *, draft: bool = False) -> Model:
        """An amateur for this model, or a `draft`. One that is given by name is loaded once, on this one's device."""
        if isinstance(other, str | os.PathLike):
            key = other, draft or other == SELF
            if key not in self._companions:
                self._companions[key] = self._load_companion(*key)
            other = self._companions[key]
        if not isinstance(other, Model):
            raise NextwordError(f"A draft or an amateur is a model's name or a loaded model, not {other!r}.")
        if other._parts.spelling != self._parts.spelling:
            tuned.check_task_tokens(self._parts, other._parts)
            raise NextwordError(
                f"{other.name} ({other.vocabulary:,} tokens) has another vocabulary than {self.name} "
                f"({self.vocabulary:,} tokens). A draft or an amateur must use the same tokenizer."
            )
        return other

    def _companion_of(self, strategy: Strategy) -> Model | None:
        named = strategy.companion
        return None if named is None else self.companion(named, draft=isinstance(strategy, Speculative))

    def _load_companion(self, name: Name, draft: bool) -> Model:
        if draft and (parts := narrow_draft(self._parts, name, self._threads)):
            return Model(parts, self.precision, self._threads)
        return load(name, precision=self.precision, threads=self._threads, device=self.device)

    def _requests(self, prompts: list[Prompt], settings: Settings) -> list[Request]:
        self._parts.checked(list(settings.logit_bias))
        other = self._companion_of(settings.strategy)
        companion = None if other is None else other._parts
        return each("Prompt", lambda prompt: tuned.request(self._parts, companion, prompt, settings), prompts)

    def _questions(
        self, texts: object, /, *, pair: object = None, choices: object = None, task: str | None = None, **keywords: Any
    ) -> Questions:
        return about_texts(self._parts, _column(texts), _column(pair), choices, task, *sort_keywords(keywords))


def _column(values: Any) -> object:
    """A data frame's column is no `Sequence`."""
    return values.tolist() if hasattr(values, "tolist") else values


def _is_one(prompts: object) -> bool:
    """An empty list is a batch of none."""
    return not is_list(prompts) or (len(prompts) > 0 and isinstance(prompts[0], Number))


def _listed(prompts: Any) -> list[Prompt]:
    return [prompts] if _is_one(prompts) else list(prompts)
