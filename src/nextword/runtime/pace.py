"""How long a lone stream's passes take with each number of guesses. It differs by CPU, model and length of context."""

from nextword.decoding.foresight import FIRST_RATES

MOST_GUESSES = len(FIRST_RATES)
LEAST_SECONDS = 1e-3  # in a quicker pass, guessing is more work than it saves
STALE = 64  # passes, after which a number of guesses is tried again
WEIGHT, CAP = 0.3, 1.3  # of a new pass in an estimate, and on its ratio to that, since other programs may stall it


class Pace:
    def __init__(self) -> None:
        self._passes = 0
        self._seconds = [0.0] * (MOST_GUESSES + 1)
        self._timed = [-STALE] * (MOST_GUESSES + 1)

    def record(self, guesses: int, seconds: float) -> None:
        known = self._seconds[guesses]
        estimate = known + WEIGHT * (min(seconds, CAP * known) - known) if known else seconds
        if self._timed[guesses] == self._passes - 1:  # the same again, so it is the machine that changed, for all
            self._seconds = [each * estimate / (known or estimate) for each in self._seconds]
        self._seconds[guesses] = estimate
        self._timed[guesses], self._passes = self._passes, self._passes + 1

    def seconds(self) -> list[float]:
        """For each number of guesses; 0 where it is to be tried. Empty if the model is too small for any."""
        if self._seconds[0] < LEAST_SECONDS:
            return []
        return [each * (self._passes - timed < STALE) for each, timed in zip(self._seconds, self._timed, strict=True)]
