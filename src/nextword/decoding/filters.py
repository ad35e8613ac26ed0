"""From log-probabilities to the distribution that is drawn from. Ties always go to the lowest id."""

import numpy as np
from numpy.typing import NDArray

from nextword.decoding.seam import Row

Ranked = list[tuple[int, float]]  # tokens and their scores, best first

TOP_P_SLACK = 1e-6  # so that rounding cannot make a mass of exactly p fall short
_CHUNK = 256
_LOWEST = float(np.finfo(np.float32).min)


def best(scores: Row, count: int, floor: float = -np.inf) -> NDArray[np.int64]:
    """The ids of up to `count` possible tokens that score at least `floor`, best first."""
    if count < len(scores) // _CHUNK:  # then at least `count` tokens match the count-th best of the chunks' maxima
        maxima = np.maximum.reduceat(scores, np.arange(0, len(scores), _CHUNK))
        floor = max(floor, float(np.partition(maxima, -count)[-count]))
    ids = np.flatnonzero(scores >= max(floor, _LOWEST))
    if len(ids) > 2 * count:
        ids = ids[scores[ids] >= np.partition(scores[ids], -count)[-count]]
    return ids[np.argsort(-scores[ids], kind="stable")[:count]]


def ranked(scores: Row, count: int, floor: float = -np.inf) -> Ranked:
    ids = best(scores, count, floor)
    return list(zip(ids.tolist(), scores[ids].tolist(), strict=True))


def only(weights: Row, ids: NDArray[np.int64]) -> Row:
    kept = np.zeros_like(weights)
    kept[ids] = weights[ids]
    return kept


def tempered(logprobs: Row, temperature: float) -> Row:
    """Log-weights at a temperature, of which the largest is 0."""
    shifted: Row = logprobs - logprobs.max()
    if temperature != 1:
        with np.errstate(over="ignore"):
            shifted *= min(max(1 / float(temperature), 1e-30), 1e30)  # float32 would round these to 0 and infinity
    return shifted


def log_softmax(logits: Row) -> Row:
    shifted: Row = logits - logits.max()
    shifted -= np.log(np.exp(shifted).sum())
    return shifted


def nucleus(weights: Row, top_p: float) -> NDArray[np.int64]:
    """The smallest set of best tokens whose share of the weight reaches `top_p` (Holtzman et al. 2020)."""
    total = float(weights.sum())
    # Tokens under this floor weigh less than 1 - p between them, so only the others need sorting.
    ids = np.flatnonzero(weights >= max((1 - top_p) * total / len(weights) * 0.999, 1e-38))
    candidates = weights[ids]
    ranked = np.sort(candidates)[::-1]
    count = min(int(ranked.cumsum(dtype=np.float64).searchsorted((top_p - TOP_P_SLACK) * total)) + 1, len(ranked))
    inside = candidates >= ranked[count - 1]
    if surplus := np.count_nonzero(inside) - count:
        inside[np.flatnonzero(candidates == ranked[count - 1])[-surplus:]] = False
    return np.compress(inside, ids)
