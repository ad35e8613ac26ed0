"""Bias, and the penalties against text that repeats itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from nextword.decoding.filters import log_softmax
from nextword.decoding.seam import Row, Scores
from nextword.decoding.tokens import Tokens
from nextword.errors import NextwordError, check_number

LARGEST = 10_000  # far past the point where a bias or a penalty decides everything


@dataclass(frozen=True, kw_only=True)
class Penalties:
    logit_bias: Mapping[int, float] = field(default_factory=dict)  # -inf bans a token
    repetition_penalty: float = 1.0  # on tokens of the prompt too (Keskar et al. 2019)
    presence_penalty: float = 0.0  # on generated tokens, as in OpenAI's API
    frequency_penalty: float = 0.0
    no_repeat_ngram: int = 0  # no run of this many tokens occurs twice, the prompt included

    def __post_init__(self) -> None:
        if not isinstance(self.logit_bias, Mapping):
            raise NextwordError("logit_bias must map token ids to numbers.")
        for token, bias in self.logit_bias.items():
            check_number("A token id in logit_bias", token, 0, whole=True)
            check_number(
                f"The logit_bias of token {token}",
                0 if isinstance(bias, Real) and bias == -np.inf else bias,
                -LARGEST,
                LARGEST,
            )
        check_number("repetition_penalty", self.repetition_penalty, 1 / LARGEST, LARGEST)
        check_number("presence_penalty", self.presence_penalty, -LARGEST, LARGEST)
        check_number("frequency_penalty", self.frequency_penalty, -LARGEST, LARGEST)
        check_number("no_repeat_ngram", self.no_repeat_ngram, 0, whole=True)

    @property
    def reweighs(self) -> bool:
        return bool(self.logit_bias or self.repetition_penalty != 1 or self.presence_penalty or self.frequency_penalty)

    def apply(self, tokens: Tokens, scores: Scores) -> Row:
        """Log-probabilities after bias and penalties. A banned n-gram is struck out without raising the others."""
        if self.reweighs:
            logits = self._shifted(tokens, scores.logits.copy())
            logprobs = log_softmax(logits) if logits.max() > -np.inf else logits
        else:
            logprobs = scores.logprobs()
        if self.no_repeat_ngram:
            logprobs[tokens.ids[repeats(tokens.ids, self.no_repeat_ngram - 1)]] = -np.inf
        return logprobs

    def _shifted(self, tokens: Tokens, logits: Row) -> Row:
        logits[list(self.logit_bias)] += np.array(list(self.logit_bias.values()), np.float32)
        seen = tokens.ids
        logits[seen] *= np.where(logits[seen] > 0, 1 / self.repetition_penalty, self.repetition_penalty)
        generated, counts = np.unique(tokens.ids[len(tokens) - tokens.generated :], return_counts=True)
        logits[generated] -= self.presence_penalty + self.frequency_penalty * counts
        return logits


def repeats(ids: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """The places in `ids` that directly follow an earlier copy of its last `length` tokens."""
    places = np.arange(min(length, len(ids)), len(ids))
    for back in range(1, length + 1):
        if not len(places):
            break
        places = places[ids[places - back] == ids[-back]]
    return places
