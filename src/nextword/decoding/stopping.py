"""When a sequence is finished."""

from collections.abc import Callable
from dataclasses import dataclass

from nextword.decoding.tokens import Tokens


@dataclass(frozen=True)
class Stopping:
    most: int  # generated tokens, a stop token included
    least: int = 0  # generated tokens before a stop token may come
    stop_tokens: frozenset[int] = frozenset()
    has_stop_string: Callable[[Tokens], bool] = lambda _: False

    def barred(self, tokens: Tokens) -> frozenset[int]:
        """The tokens that may not come next."""
        return self.stop_tokens if tokens.generated < self.least else frozenset()

    def stopped(self, tokens: Tokens) -> bool:
        """Whether the sequence ended by itself, as opposed to running out of room."""
        return tokens.generated > 0 and (tokens.last in self.stop_tokens or self.has_stop_string(tokens))

    def reached(self, tokens: Tokens) -> bool:
        return tokens.generated >= self.most or self.stopped(tokens)
