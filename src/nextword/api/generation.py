"""One prompt's way through generation: text to a task for its strategy, and the tokens that come back to text."""

import secrets
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from nextword.api.settings import Settings
from nextword.api.sources import Parts, Prompt
from nextword.decoding import Event
from nextword.decoding.beam import normalized
from nextword.decoding.seam import Asking
from nextword.decoding.stopping import Stopping
from nextword.decoding.task import Task
from nextword.decoding.tokens import Alternatives, Tokens
from nextword.errors import NextwordError
from nextword.runtime import Engine, Job, scheduler
from nextword.text import StopFilter, Tokenizer


@dataclass(frozen=True)
class Alternative:
    token: int
    text: str
    logprob: float


@dataclass(frozen=True)
class Generation:
    prompt: str
    text: str  # the continuation, with no stop token or stop string
    tokens: list[int]
    logprobs: list[float]  # the model's own, before any penalty or filter
    finish_reason: Literal["stop", "length"]
    score: float | None = None  # what a search ranked it by
    alternatives: list[list[Alternative]] | None = None
    statistics: dict[str, float] = field(default_factory=dict)  # the strategy's, such as acceptance_rate
    trace: list[Event] | None = field(default=None, repr=False)


class Step(NamedTuple):
    """One token that has become certain."""

    token: int
    logprob: float
    alternatives: list[Alternative]
    text: str  # what it lets out: nothing inside a character or a possible stop string, and the more afterwards


def spelt(tokenizer: Tokenizer, alternatives: Alternatives) -> list[Alternative]:
    return [Alternative(token, tokenizer.pieces([token])[0], logprob) for token, logprob in alternatives]


class Reader:
    """Turns generated tokens into the text that follows a prompt."""

    def __init__(self, start: StopFilter, stop_tokens: frozenset[int]) -> None:
        self.start, self._stop_tokens = start, stop_tokens
        self._decoders: WeakKeyDictionary[Tokens, StopFilter] = WeakKeyDictionary()

    def read(self, decoder: StopFilter, ids: list[int]) -> tuple[StopFilter, str]:
        pieces = []
        for token in ids:
            if token not in self._stop_tokens:
                decoder, piece = decoder.push(token)
                pieces.append(piece)
        return decoder, "".join(pieces)

    def has_stop_string(self, tokens: Tokens) -> bool:
        """Strategies ask this of each token in turn, so the parent's decoder is there to carry on from."""
        if not self.start.stops:
            return False
        before = self._decoders.get(tokens.parent) if tokens.parent else None
        decoder, _ = self.read(before, [tokens.last]) if before else self.read(self.start, tokens.new_ids)
        self._decoders[tokens] = decoder
        return decoder.stopped


class Request:
    """A prompt that has been checked against the model."""

    framed = False  # task tokens were put around its text

    def __init__(self, model: Parts, companion: Parts | None, prompt: Prompt, settings: Settings) -> None:
        self.model, self._companion, self._settings = model, companion, settings
        ids, context = model.ids(prompt, settings.special_tokens), model.engine.context
        self.prompt = prompt if isinstance(prompt, str) else model.tokenizer.decode(ids)
        self.uncut = ids
        room = context - min(settings.max_new_tokens, context // 2)
        self.cut = _left_out(model, ids, room) if settings.truncate else range(0)
        ids = ids[: self.cut.start] + ids[self.cut.stop :]
        if len(ids) > context:
            raise NextwordError(
                f"The prompt has {len(ids)} tokens, and the context of {model.name} holds {context}. "
                "Shorten it, or keep its end with --truncate."
            )
        self.given, self.ids = ids, ids or model.start()  # the start token stands in for an empty prompt
        self._seed = secrets.randbits(64) if settings.seed is None else int(settings.seed)
        self.reader = Reader(StopFilter(model.tokenizer.continuation(ids), settings.stops), model.stop_tokens)
        most = min(settings.max_new_tokens, context - len(self.ids))
        self._stop = Stopping(most, settings.min_new_tokens, model.stop_tokens, self.reader.has_stop_string)
        self.runs = 1 if settings.strategy.ranks else settings.samples or 1  # a search finds its n best in one

    def tasks(self) -> Iterator[Task]:
        settings = self._settings
        for sample in range(self.runs):
            yield Task(
                model=self.model.engine,
                prompt=Tokens(self.ids),
                stop=self._stop,
                penalties=settings,
                companion=self._companion.engine if self._companion else None,
                seed=self._seed,
                sample=sample,
                results=(settings.samples or 1) // self.runs,
                alternatives=settings.alternatives,
                trace=[] if settings.trace else None,
            )

    def job(self, task: Task) -> Job[list[Generation]]:
        return Job(self.run(task), self.slots(task))

    def slots(self, task: Task) -> dict[Engine, int]:
        """A wide search gets no more than its share. If it needs more, it computes what was evicted again."""
        one = len(task.prompt) + task.stop.most
        slots = len(task.prompt) + self._settings.strategy.footprint(task.stop.most)
        engines = (model.engine for model in filter(None, (self.model, self._companion)))
        return {engine: min(slots, max(one, engine.share)) for engine in engines}

    def run(self, task: Task) -> Asking[list[Generation]]:
        found = (yield from self._settings.strategy.search(task)) if task.stop.most else [task.prompt]
        return [self._result(task, tokens) for tokens in found]

    def _result(self, task: Task, tokens: Tokens) -> Generation:
        decoder, text = self.reader.read(self.reader.start, tokens.new_ids)
        steps = list(islice(tokens.lineage(), tokens.generated))[::-1]
        penalty = getattr(self._settings.strategy, "length_penalty", None)
        alternatives = [spelt(self.model.tokenizer, step.alternatives) for step in steps]
        return Generation(
            prompt=self.prompt,
            text=text + decoder.flush(),
            tokens=tokens.new_ids,
            logprobs=[step.logprob for step in steps],
            finish_reason="stop" if task.stop.stopped(tokens) else "length",
            score=None if penalty is None else normalized(tokens.total, tokens.generated, penalty),
            alternatives=alternatives if task.alternatives else None,
            statistics=task.statistics,
            trace=task.trace,
        )


def _left_out(model: Parts, ids: list[int], room: int) -> range:
    """The places to drop so that `room` are left. A start token stays, since the model never saw a text without it."""
    opening = [model.tuning.start] if model.tuning and ids[:1] == [model.tuning.start] else [*model.tokenizer.before]
    kept = min(len(opening), room - 1) if ids[: len(opening)] == opening else 0
    return range(kept, kept + max(0, len(ids) - room))


class Cursor:
    """How much of one continuation has been handed out."""

    def __init__(self, request: Request) -> None:
        self._request, self._decoder = request, request.reader.start
        self._tokens = self._characters = 0

    def advance(self, settled: Tokens) -> list[Step]:
        """The steps of `settled` that are new."""
        new = list(islice(settled.lineage(), settled.generated - self._tokens))[::-1]
        tokenizer = self._request.model.tokenizer
        return [self._step(tokens.last, tokens.logprob, spelt(tokenizer, tokens.alternatives)) for tokens in new]

    def finish(self, result: Generation) -> tuple[list[Step], str]:
        """The steps that are left, and the text that was held back to the very end."""
        alternatives = result.alternatives or [[] for _ in result.tokens]
        left = islice(zip(result.tokens, result.logprobs, alternatives, strict=True), self._tokens, None)
        return [self._step(*step) for step in left], result.text[self._characters :]

    def _step(self, token: int, logprob: float, alternatives: list[Alternative]) -> Step:
        self._decoder, text = self._request.reader.read(self._decoder, [token])
        self._tokens, self._characters = self._tokens + 1, self._characters + len(text)
        return Step(token, logprob, alternatives, text)


class Streamed(Job[list[Generation]]):
    """A job whose tokens are taken while it runs."""

    def __init__(self, request: Request, task: Task) -> None:
        super().__init__(request.run(task), request.slots(task))
        self.task, self._seen = task, task.prompt

    @property
    def flowing(self) -> bool:
        return self.task.settled.generated > 0

    def has_news(self) -> bool:
        return self.done or self.task.settled is not self._seen

    def look(self) -> Tokens:
        """What has become certain. It is then news no more."""
        self._seen = self.task.settled
        return self._seen


class Stream(Iterator[str]):
    """The pieces of a continuation as they become certain. Dropping or closing it stops the work."""

    def __init__(self, request: Request) -> None:
        self._results: list[Generation] = []
        self._pieces = _stream(request, self._results)  # it holds no reference to self, so it is closed at once

    def __next__(self) -> str:
        return next(self._pieces)

    def close(self) -> None:
        self._pieces.close()

    @property
    def result(self) -> Generation | None:
        """All that `generate` would have returned, once the last piece is out."""
        return self._results[0] if self._results else None


def _stream(request: Request, results: list[Generation]) -> Generator[str]:
    [task] = request.tasks()
    job, cursor = Streamed(request, task), Cursor(request)
    with scheduler.submitted([job]):
        while not job.done:
            scheduler.wait(job.has_news)
            if piece := "".join(step.text for step in cursor.advance(job.look())):
                yield piece
    results += job.result()
    steps, held = cursor.finish(results[0])
    if rest := "".join(step.text for step in steps) + held:
        yield rest
