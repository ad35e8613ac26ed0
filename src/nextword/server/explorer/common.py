"""What the routes share: reading a text, generating, and tokens in the form that the page draws."""

from collections.abc import Iterable, Sequence

from nextword.api.comparison import generation_jobs
from nextword.api.generation import Alternative, Generation
from nextword.api.settings import Settings
from nextword.api.sources import Parts
from nextword.decoding import Event
from nextword.errors import NextwordError
from nextword.server.events import Json, finite
from nextword.server.explorer.bodies import MAX_TOKENS
from nextword.server.served import Served


def read(model: Parts, text: str) -> list[int]:
    if len(ids := model.ids(text)) > MAX_TOKENS:
        raise NextwordError(f"The text has {len(ids):,} tokens, and the explorer takes {MAX_TOKENS:,}. Shorten it.")
    return ids


def with_room(model: Parts, ids: list[int]) -> list[int]:
    """The ids, if at least one token can follow them."""
    if len(ids) >= model.engine.context:
        raise NextwordError(
            f"The text has {len(ids):,} tokens, which leaves no room in the context of {model.name} "
            f"({model.engine.context:,} tokens). Shorten it."
        )
    return ids


def read_prompt(served: Served, text: str) -> list[int]:
    """The ids that `generate` would continue. A model that was tuned to answer adds its task tokens."""
    model = served.model._parts
    with_room(model, read(model, text))
    [request] = served.model._requests([text], Settings())
    return with_room(model, request.given)


async def generate(served: Served, prompt: list[int], *settings: Settings) -> list[list[Generation]]:
    """The results for each of the settings, from one batch."""
    return await served.runner.run(job for each in settings for job in generation_jobs(served.model, prompt, each))


def named(model: Parts, token: int) -> Json:
    return {"id": token, "piece": model.tokenizer.pieces([token])[0]}


def events(model: Parts, trace: list[Event] | None) -> list[Json]:
    return [vars(event) | named(model, event.tokens[-1]) for event in trace or []]


class Speller:
    """Spells the tokens that follow a prompt. `piece` is a token alone, and `text` is what it adds to running text."""

    def __init__(self, model: Parts, prompt: Sequence[int]) -> None:
        self._model, self._decoder = model, model.tokenizer.continuation(prompt)

    def token(self, token: int, logprob: float | None = None, alternatives: Sequence[Alternative] = ()) -> Json:
        self._decoder, text = self._decoder.push(token)
        shown = named(self._model, token) | {"text": text, "stop": token in self._model.stop_tokens}
        if logprob is not None:
            others = [{"id": each.token, "piece": each.text, "logprob": finite(each.logprob)} for each in alternatives]
            shown |= {"logprob": finite(logprob), "alternatives": others}
        return shown

    def scored(self, tokens: Iterable[int], logprobs: Iterable[float]) -> list[Json]:
        return list(map(self.token, tokens, logprobs, strict=True))


def continuation(model: Parts, prompt: Sequence[int], result: Generation) -> list[Json]:
    return Speller(model, prompt).scored(result.tokens, result.logprobs)


def shown_prompt(model: Parts, ids: list[int]) -> str:
    """The prompt as the model reads it, without what its tokenizer puts before every text."""
    return model.tokenizer.decode(ids[len(model.tokenizer.before) :])
