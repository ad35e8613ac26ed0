"""`Task`, which is all that a strategy is given, and `Strategy`, which is all that is asked of one."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from nextword.decoding.chance import Chance
from nextword.decoding.filters import Ranked, best, ranked
from nextword.decoding.penalties import Penalties
from nextword.decoding.seam import ModelRef, Row, Scores, Search
from nextword.decoding.stopping import Stopping
from nextword.decoding.tokens import Alternatives, Tokens
from nextword.errors import NextwordError

EventKind = Literal["chosen", "kept", "pruned", "finished", "accepted", "rejected", "dropped", "contrasted"]


@dataclass(frozen=True)
class Event:
    """One decision of a strategy."""

    kind: EventKind
    tokens: list[int]  # the generated tokens, of which the last is the one decided on
    values: dict[str, float]


@dataclass
class Task:
    model: ModelRef
    prompt: Tokens
    stop: Stopping
    penalties: Penalties = field(default_factory=Penalties)
    companion: ModelRef | None = None  # the draft or the amateur
    seed: int = 0
    sample: int = 0
    results: int = 1  # how many of its best sequences a search is to return
    alternatives: int = 0
    trace: list[Event] | None = None
    statistics: dict[str, float] = field(default_factory=dict)
    settled: Tokens = field(init=False)  # a strategy puts here what it will not take back, which can then be streamed

    def __post_init__(self) -> None:
        self.settled = self.prompt
        # Without the prompt, a seed would favour the same words in each text.
        prompt = hashlib.blake2b(self.prompt.ids.astype("<i8").tobytes(), digest_size=8).hexdigest()
        self.key = f"{self.seed} {prompt} {self.sample}"  # with the position, all that a random draw may depend on
        self.chance = Chance(self.key)
        self.unpenalized = not (self.penalties.reweighs or self.penalties.no_repeat_ngram)

    def logprobs(self, tokens: Tokens, scores: Scores) -> Row:
        """What to choose by: the log-probabilities after bias, penalties and the minimum length."""
        logprobs = self.penalties.apply(tokens, scores)
        if barred := self.stop.barred(tokens):
            logprobs[list(barred)] = -np.inf
        return logprobs

    def best(self, tokens: Tokens, scores: Scores, count: int, floor: float = -np.inf) -> Ranked:
        """The best tokens by `logprobs`. Without penalties it needs no whole row, if the backend has ranked enough."""
        if not self.unpenalized:
            return ranked(self.logprobs(tokens, scores), count, floor)
        barred, ids = self.stop.barred(tokens), scores.best
        if len(ids) < count + len(barred):
            ids = best(scores.logits, count + len(barred), floor + scores.normalizer - 1e-6).tolist()
        pairs = [(token, scores.logprob(token)) for token in ids if token not in barred]
        return [(token, logprob) for token, logprob in pairs[:count] if logprob >= floor and logprob > -np.inf]

    def likeliest(self, scores: Scores) -> Alternatives:
        ids = best(scores.logits, self.alternatives).tolist() if self.alternatives else []
        return tuple((token, scores.logprob(token)) for token in ids)

    def extend(self, tokens: Tokens, token: int, scores: Scores, score: float = 0.0) -> Tokens:
        return tokens.then(token, scores.logprob(token), self.likeliest(scores), score)

    def needed(self, count: int) -> int:
        """How many of the highest logits are sure to hold the `count` best choices; 0 if penalties may reorder them."""
        return count + len(self.stop.stop_tokens) if self.unpenalized else 0

    def emit(self, kind: EventKind, tokens: Tokens, token: int, **values: float) -> None:
        if self.trace is not None:
            self.trace.append(Event(kind, [*tokens.new_ids, token], values))


def dead_end() -> NextwordError:
    return NextwordError(
        "No token is left to choose: logit_bias, no_repeat_ngram or min_new_tokens rules out all that the model allows."
    )


class Strategy(ABC):
    ranks: ClassVar[bool] = False  # one search returns the n best, where others run n times

    @abstractmethod
    def search(self, task: Task) -> Search: ...

    @property
    def most_results(self) -> float:
        """How many different results one prompt can have."""
        return np.inf

    def footprint(self, new_tokens: int) -> int:
        """How many generated tokens it may need at once, for each of which the cache keeps a slot."""
        return new_tokens

    @property
    def companion(self) -> object:
        """The second model that it needs, as the user named it."""
        return None
