"""Speculative decoding (Leviathan et al. 2023): a cheap draft guesses ahead, and one pass checks all its guesses.

A guess x, drawn from the draft's q, is accepted with probability min(1, p(x) / q(x)). After a rejection the token is
drawn from the residual max(0, p - q). Together the two give exactly the target's p, however bad the draft is.
"""

from dataclasses import dataclass, field

import numpy as np

from nextword.decoding.chance import Chance
from nextword.decoding.choice import Choice, chosen
from nextword.decoding.foresight import Foresight
from nextword.decoding.lookahead import MAX_LOOKAHEAD, Lookahead
from nextword.decoding.penalties import repeats
from nextword.decoding.sampling import Sample
from nextword.decoding.seam import Ask, Asking, Row, Scores, Search
from nextword.decoding.task import Event, Strategy, Task
from nextword.decoding.tokens import Tokens
from nextword.errors import NextwordError, check_number

LOOKUP = "lookup"  # the draft that copies what followed the context's last few tokens earlier in the context
LOOKUP_LENGTHS = (3, 2, 1)
SELF = "self"  # the draft that is the model itself, with fewer bits for each weight
SELF_EVIDENCE = 18, 19  # what is expected of it, as guesses accepted and judged

Guess = tuple[int, Choice | None]  # a token and the draft's q; None if the draft was certain


@dataclass(frozen=True)
class Speculative(Strategy):
    draft: object  # a name, a loaded model, "self" or "lookup"
    base: Sample = field(default_factory=Sample)
    lookahead: int | None = None  # guesses for each pass; None adapts it to how many are accepted

    def __post_init__(self) -> None:
        if not isinstance(self.base, Sample):
            raise NextwordError(f"Speculative decoding works over Greedy() or Sample(), not {self.base!r}.")
        if self.draft is None:
            raise NextwordError('Speculative decoding needs a draft: a model, "self" or "lookup".')
        if self.lookahead is not None:
            check_number("lookahead", self.lookahead, 1, MAX_LOOKAHEAD, whole=True)

    @property
    def most_results(self) -> float:
        return self.base.most_results

    @property
    def companion(self) -> object:
        return None if isinstance(self.draft, str) and self.draft == LOOKUP else self.draft

    def search(self, task: Task) -> Search:
        tokens, passes, accepted, judged = task.prompt, 0, 0, 0
        lookahead = Lookahead(task.companion.cost / task.model.cost if task.companion else 0.0)
        if isinstance(self.draft, str) and self.draft == SELF:
            lookahead.accepted, lookahead.judged = SELF_EVIDENCE
        foresight, accepting = self.base.foresight(task, task.model, task.chance), Chance(f"{task.key} accept")
        drafting = self.base.foresight(task, task.companion, Chance(f"{task.key} guess")) if task.companion else None
        while not task.stop.reached(tokens):
            count = min(self.lookahead or lookahead.best(), task.stop.most - tokens.generated - 1)
            drafted, guesses = yield from self._guess(task, drafting, tokens, count)
            if guesses:
                answers = yield [Ask(task.model, drafted, last=len(guesses) + 1, best=foresight.best)]
            else:  # the draft has nothing to offer, so guess ahead as plain decoding does
                answers = [(yield from foresight.scores(tokens))]
            passes += 1
            for scores, guess in zip(answers, [*guesses, None], strict=True):
                token, agreed = self._verify(task, tokens, scores, guess, accepting)
                task.settled = tokens = task.extend(tokens, token, scores)
                lookahead.record(None if guess is None else agreed)
                accepted, judged = accepted + agreed, judged + (guess is not None)
                if not agreed or task.stop.reached(tokens):
                    break
            if task.trace is not None:
                unjudged = range(tokens.generated, drafted.generated)
                task.trace += [Event("dropped", drafted.new_ids[: index + 1], {}) for index in unjudged]
        task.statistics |= {"acceptance_rate": accepted / judged} if judged else {}
        task.statistics["tokens_per_pass"] = tokens.generated / passes
        return [tokens]

    def _guess(
        self, task: Task, draft: Foresight | None, tokens: Tokens, count: int
    ) -> Asking[tuple[Tokens, list[Guess]]]:
        guesses: list[Guess] = []
        while len(guesses) < count and not task.stop.reached(tokens):
            q, token = None, None
            if draft is None:
                token = _look_up(tokens)
            elif len(tokens) <= draft.model.context:
                scores = yield from draft.scores(tokens, more=len(guesses) + 1 < count)
                q = Choice(self.base, task, tokens, scores)
                token = q.draw(draft.chance)
            if token is None:
                break
            guesses.append((token, q))
            tokens = tokens.then(token)
        return tokens, guesses

    def _verify(
        self, task: Task, tokens: Tokens, scores: Scores, guess: Guess | None, accepting: Chance
    ) -> tuple[int, bool]:
        """The next token, and whether it is the guess."""
        p = Choice(self.base, task, tokens, scores)
        if guess is None:
            return p.choose(), False
        token, q = guess
        target, draft = p.probability(token), q.probability(token) if q else 1.0
        accept = accepting.uniform(tokens.generated) * draft < target
        task.emit("accepted" if accept else "rejected", tokens, token, target=target, draft=draft)
        if accept:
            return token, True
        proposed = q.probabilities if q else np.eye(1, len(scores.logits), token, np.float32)[0]
        left = residual(p.probabilities, proposed)
        return chosen(task, tokens, task.chance.draw(tokens.generated, left), lambda: left), False


def residual(p: Row, q: Row) -> Row:
    """What is left of p once the draft has had its chance. Only rounding can leave nothing; p then stands in."""
    left = np.maximum(p - q, 0)
    return left / left.sum() if left.any() else p


def _look_up(tokens: Tokens) -> int | None:
    for length in LOOKUP_LENGTHS:
        if len(places := repeats(tokens.ids, length)):
            return int(tokens.ids[places[-1]])
    return None
