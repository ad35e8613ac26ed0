"""POST /v1/completions."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import Field
from starlette.responses import Response

from nextword.api.generation import Alternative, Request, spelt
from nextword.api.scoring import Likelihood, prompt_job
from nextword.server.answers import Answer, Part
from nextword.server.bodies import Decoding, check_limit, read_prompts
from nextword.server.errors import ApiError
from nextword.server.events import Json, finite
from nextword.server.metrics import Metrics
from nextword.server.served import Served
from nextword.text import Decoder

DEFAULT_MAX_TOKENS = 16  # OpenAI's


class CompletionBody(Decoding):
    idle: ClassVar = {"suffix": ("",)}

    prompt: Any = ""
    echo: bool = False
    logprobs: Annotated[int, Field(ge=0)] | None = None
    best_of: Annotated[int, Field(ge=1)] | None = None
    truncate: bool = False
    special_tokens: bool = False


class _Entry(NamedTuple):
    token: int
    logprob: float | None
    alternatives: list[Alternative]
    offset: int


async def complete(served: Served, metrics: Metrics, content: bytes) -> Response:
    body, requests = await asyncio.to_thread(_read, served, content)
    echoed: Sequence[list[_Entry]] = []
    if body.echo and body.logprobs is not None:
        engine = served.model._parts.engine
        scored = await served.runner.run(prompt_job(engine, next(request.tasks())) for request in requests)
        echoed = await asyncio.to_thread(lambda: list(map(_echoed, requests, scored, strict=True)))
    return await Answer(served, metrics, body, requests, _Wording(body, requests, echoed)).response()


def _read(served: Served, content: bytes) -> tuple[CompletionBody, list[Request]]:
    body = CompletionBody.read(served, content)
    prompts, samples = read_prompts(served, "prompt", body.prompt), body.best_of or body.n
    check_limit("n", len(prompts) * samples, served.limits.samples, "The number of prompts times n or best_of")
    check_limit("logprobs", body.logprobs, served.limits.alternatives)
    settings = body.settings(
        served,
        DEFAULT_MAX_TOKENS if body.max_tokens is None else body.max_tokens,
        samples=samples,
        alternatives=body.logprobs,
        truncate=body.truncate,
        special_tokens=body.special_tokens,
    )
    if samples < body.n or (samples > body.n and (body.stream or settings.strategy.ranks)):
        message = "best_of must be at least n. Above n, it works only for sampling that is not streamed."
        raise ApiError(400, message, param="best_of")
    return body, served.model._requests(prompts, settings)


def _echoed(request: Request, scored: list[Likelihood]) -> list[_Entry]:
    """The prompt's tokens that the model read, each at its place in the whole text. A frame is not echoed."""
    prompt, tokenizer, offsets = request.prompt, request.model.tokenizer, []
    place = tokenizer.continuation([]), len(prompt) - len(prompt.lstrip()) if request.framed else 0
    for token in request.uncut:
        offsets.append(min(place[1], len(prompt)))
        if token not in tokenizer.before or prompt.startswith(tokenizer.decode([token]), place[1]):
            place = _after(place, token)  # a start token that the tokenizer added is not in the text
    del offsets[request.cut.start : request.cut.stop]
    read = zip(request.given, [(None, ()), *scored], offsets, strict=False)
    entries = [_Entry(token, logprob, spelt(tokenizer, others), offset) for token, (logprob, others), offset in read]
    return entries[1:-1] if request.framed else entries


class _Wording:
    id_prefix, objects = "cmpl", ("text_completion", "text_completion")

    def __init__(self, body: CompletionBody, requests: list[Request], echoed: Sequence[list[_Entry]]) -> None:
        self._body, self._requests, self._echoed = body, requests, echoed
        self.has_opening = body.echo
        self._places: dict[int, tuple[Decoder, int]] = {}  # for each choice, where its next token starts

    def choice(self, index: int, part: Part) -> Json:
        number = index // self._body.n
        request, echoes = self._requests[number], self._body.echo and part.first
        text = request.prompt + part.text if echoes else part.text
        if self._body.logprobs is None:
            return {"text": text, "logprobs": None}
        table = _Table(request)
        for entry in self._echoed[number] if echoes else ():
            table.add(*entry)
        place = self._places.get(index, (request.reader.start.decoder, len(request.prompt)))
        for step in part.steps:
            table.add(step.token, step.logprob, step.alternatives, place[1])
            place = _after(place, step.token)
        self._places[index] = place
        return {"text": text, "logprobs": table.columns}


class _Table:
    """A choice's `logprobs`. Offsets count characters from the start of the prompt, echoed or not."""

    def __init__(self, request: Request) -> None:
        self._tokenizer = request.model.tokenizer
        self.columns: Json = {"tokens": [], "token_logprobs": [], "top_logprobs": [], "text_offset": []}

    def add(self, token: int, logprob: float | None, alternatives: list[Alternative], offset: int) -> None:
        [piece] = self._tokenizer.pieces([token])
        top: dict[str, float] | None = None
        if logprob is not None:
            logprob, top = finite(logprob), {}
            for other in [*alternatives, Alternative(token, piece, logprob)]:
                top.setdefault(other.text, finite(other.logprob))  # of two that read alike, the likelier stays
        for column, value in zip(self.columns.values(), (piece, logprob, top, offset), strict=True):
            column.append(value)


def _after(place: tuple[Decoder, int], token: int) -> tuple[Decoder, int]:
    decoder, text = place[0].push(token)
    return decoder, place[1] + len(text)
