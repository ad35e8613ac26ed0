"""Conversations, through the model's own chat template or, if it was tuned to answer, the frame of its training."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from nextword.api import tuned
from nextword.api.generation import Generation
from nextword.api.model import Model
from nextword.api.settings import read_settings
from nextword.checkpoint import Checkpoint
from nextword.errors import NextwordError
from nextword.text.chat import ChatTemplate, Message, load_chat_template

REPLY_TOKENS = 512  # the most in a reply, unless `max_new_tokens` says otherwise

_templates: WeakKeyDictionary[Model, ChatTemplate | None] = WeakKeyDictionary()


def template_of(model: Model) -> ChatTemplate:
    if model not in _templates:
        origin, tokenizer = model._parts.source, model._parts.tokenizer
        _templates[model] = load_chat_template(origin.source, tokenizer) if isinstance(origin, Checkpoint) else None
    if (template := _templates[model]) is None:
        raise NextwordError(
            f"{model.name} has no chat template: it continues text, and was not trained to converse. Give it a plain "
            "prompt (`nextword generate`, /v1/completions), or use a model such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    return template


def chat_prompt(model: Model, messages: Sequence[Message]) -> list[int]:
    """The prompt for the assistant's next reply. A message is like {"role": "user", "content": "Hello"}."""
    if not tuned.answers(model._parts):
        return template_of(model).encode(messages)
    match messages:
        case [{"role": "user", "content": str(text)}]:
            return tuned.frame(model._parts, text)
    raise _stands_alone(model, "Give one message, with the role user and text as its content.")


def reply_start(model: Model, text: str) -> str:
    """The first text of a reply. A model that was tuned to answer learnt each answer after a space."""
    return text.lstrip() if tuned.answers(model._parts) else text


def _stands_alone(model: Model, remedy: str) -> NextwordError:
    return NextwordError(
        f"{model.name} was tuned to answer one prompt at a time, with no system message and no earlier turns. {remedy}"
    )


def check_room(model: Model, prompt: list[int], remedy: str) -> None:
    if len(prompt) >= model.context:
        raise NextwordError(
            f"The conversation has {len(prompt)} tokens, and the context of {model.name} holds {model.context}. "
            f"{remedy}"
        )


class Chat:
    """A conversation that remembers its turns. The keywords are those of `Model.generate`.

    With `truncate`, the model no longer sees the oldest turns once the context is full. One that was tuned to answer
    sees each turn alone.
    """

    def __init__(self, model: Model, system: str | None = None, **settings: Any) -> None:
        if settings.get("max_new_tokens") is None:
            settings["max_new_tokens"] = REPLY_TOKENS
        checked = read_settings(settings)
        if checked.samples is not None or checked.special_tokens:
            raise NextwordError("A chat takes neither samples nor special_tokens. Use generate with chat_prompt.")
        self.remembers = not tuned.answers(model._parts)
        if self.remembers:
            template_of(model)
        elif system is not None:
            raise _stands_alone(model, "Leave out the system message.")
        self.messages: list[dict[str, str]] = [] if system is None else [{"role": "system", "content": system}]
        self.forgotten = 0  # turns that the model no longer sees, though `messages` keeps them
        self.reply: Generation | None = None  # the last one
        self._model, self._settings, self._opening = model, settings | {"truncate": False}, len(self.messages)
        self._room = min(checked.max_new_tokens, model.context // 2) if checked.truncate else None

    def say(self, text: str) -> Generation:
        list(self.stream(text))
        assert self.reply is not None
        return self.reply

    def stream(self, text: str) -> Generator[str]:
        """Yield the reply in pieces. A turn that fails or is abandoned leaves the conversation as it was."""
        turn = {"role": "user", "content": text}
        prompt, forgotten = self._prompt(turn)
        said = ""
        with closing(self._model.stream(prompt, **self._settings)) as pieces:
            for piece in pieces:
                if piece := piece if said else reply_start(self._model, piece):
                    said += piece
                    yield piece
        assert pieces.result is not None
        self.messages += turn, {"role": "assistant", "content": said}
        self.reply, self.forgotten = replace(pieces.result, text=said), forgotten

    def _prompt(self, turn: dict[str, str]) -> tuple[list[int], int]:
        forgotten = self.forgotten
        while True:
            remembered = self.messages[self._opening + 2 * forgotten :] if self.remembers else []
            prompt = chat_prompt(self._model, [*self.messages[: self._opening], *remembered, turn])
            if self._room is None or not remembered or len(prompt) + self._room <= self._model.context:
                remedy = "Start a new one, or pass truncate=True." if remembered else "Shorten the message."
                check_room(self._model, prompt, remedy)
                return prompt, forgotten
            forgotten += 1
