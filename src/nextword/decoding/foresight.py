"""Two tokens from one pass, with no draft model and no change to the text.

One stream is bound by reading the weights, so a few more rows in a pass cost little. Beside the newest token, they run
guesses at the next one. If one of them is then drawn, the scores that follow it are already there.

A guess comes from the model's earlier predictions, above all those after the same token. It runs the same race as the
real draw will, and so often wins the same way. Nothing that is drawn depends on a guess.
"""

from collections import defaultdict
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from nextword.decoding.chance import Chance
from nextword.decoding.penalties import repeats
from nextword.decoding.seam import LEADS, PLACES, SUMMARY, TEAMS, Ask, Asking, ModelRef, Scores
from nextword.decoding.stopping import Stopping
from nextword.decoding.tokens import Tokens

FIRST_RATES = (0.16, 0.08, 0.04)  # how often GPT-2's first, second and third guess are right at temperature 1
FIRST_TRIES = 20  # the evidence that those count for
SECONDS_TO_GUESS = 3e-5  # the work that is done here for each row
REMEMBERED, MOST_TOKENS = 3, 512  # predictions after each token, and tokens
USUAL, NEARBY, COPIED = 0.3, 0.1, 0.2  # the votes of all predictions so far, of the last guesses, and of the text


Teams = NDArray[np.float32]  # a prediction, as `Scores.teams`


class Foresight:
    def __init__(self, model: ModelRef, stop: Stopping, chance: Chance, temperature: float, best: int) -> None:
        self.model, self._most, self.chance, self.best = model, stop.most, chance, best
        self._luck = min(temperature, 1e3)
        self._asked: Tokens | None = None
        self._ready: dict[int, Scores] = {}  # after those tokens and each guess
        self._after: dict[int, list[Teams]] = {}  # the token that was seen longest ago comes first
        self._nearby: list[Teams] = []
        self._usual = np.zeros((len(SUMMARY), TEAMS), np.float32)  # summed leads; the last place to outweigh the sum
        self._seen = self._vocabulary = 0
        self._tries = [FIRST_TRIES for _ in FIRST_RATES]
        self._hits = [FIRST_TRIES * rate for rate in FIRST_RATES]

    def scores(self, tokens: Tokens, more: bool = True) -> Asking[Scores]:
        """The scores after `tokens`, with no pass if they are those of the last call and one of its guesses.

        Without `more`, the scores after the next token will not be wanted.
        """
        model, ready = self.model, self._ready if tokens.parent is self._asked else {}
        for rank, guess in enumerate(ready):
            self._tries[rank] += 1
            self._hits[rank] += guess == tokens.last
        if ready and tokens.last in ready:
            return ready[tokens.last]

        seconds = model.pass_seconds() if 0 < tokens.generated < self._most - 1 else []
        guesses = self._guess(tokens, self._count(seconds)) if seconds and more else []
        extra = [Ask(model, tokens.perhaps(guess), best=self.best, guess=True) for guess in guesses]
        answers = yield [Ask(model, tokens, best=self.best), *extra]
        self._asked, self._ready = tokens, dict(zip(guesses, answers[1:], strict=True))
        if seconds:
            self._remember([tokens.last, *guesses], answers)
        return answers[0]

    def _count(self, seconds: list[float]) -> int:
        """The number of guesses that should give most tokens a second."""
        tokens = accumulate((hits / tries for hits, tries in zip(self._hits, self._tries, strict=True)), initial=1.0)
        costs = (taken + (count + 1) * SECONDS_TO_GUESS for count, taken in enumerate(seconds))
        rates = [gain / cost for gain, cost in zip(tokens, costs, strict=True)]
        return rates.index(max(rates))

    def _remember(self, lasts: list[int], answers: list[Scores]) -> None:
        if not (predictions := [scores.teams for scores in answers if scores.teams is not None]):
            return
        own, *self._nearby = predictions
        for last, prediction in zip(lasts, predictions, strict=True):
            self._after[last] = [*self._after.pop(last, ()), prediction][-REMEMBERED:]
        while len(self._after) > MOST_TOKENS:
            del self._after[next(iter(self._after))]
        np.copyto(self._usual[PLACES], own[PLACES], where=own[LEADS] > self._usual[LEADS])
        self._usual[LEADS] += own[LEADS]
        self._seen, self._vocabulary = self._seen + 1, len(answers[0].logits)

    def _guess(self, tokens: Tokens, count: int) -> list[int]:
        if count == 0 or not self._seen or len(tokens) >= self.model.context:
            return []
        voters = [(1.0, each) for each in self._after.get(tokens.last, ())] + [(NEARBY, each) for each in self._nearby]
        copies = tokens.ids[repeats(tokens.ids, 1)[-REMEMBERED:]].tolist()
        votes = USUAL / self._seen * self._usual[LEADS]
        for weight, teams in voters:
            votes += weight * teams[LEADS]
        for token in copies:
            votes[token % TEAMS] += COPIED
        times = self.chance.times(tokens.generated, self._vocabulary)[:TEAMS]
        guesses = []
        for team in (self._luck * np.log(times) - np.log(votes + 1e-30)).argsort()[:count].tolist():
            tally: dict[int, float] = defaultdict(float)
            for weight, teams in [(USUAL / self._seen, self._usual), *voters]:
                tally[team + TEAMS * int(teams.item(PLACES, team))] += weight * teams.item(LEADS, team)
            for token in copies:
                tally[token] += COPIED * (token % TEAMS == team)
            guesses += [max(tally, key=tally.__getitem__)] if votes[team] else []
        return guesses
