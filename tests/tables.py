"""Table models for tests, and plain Python oracles that work from their listed probabilities."""

import itertools
import math
import random
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import nextword
from nextword.api.sources import Parts
from nextword.backends.table import Table, TableBackend
from nextword.decoding.seam import TEAMS
from nextword.runtime import Engine
from nextword.text.words import WordTokenizer


class Counting:
    """A backend that notes the rows of each pass, and calls `before_pass` first."""

    def __init__(self, backend):
        self.inner, self.passes, self.before_pass = backend, [], lambda: None
        self.vocabulary, self.context = backend.vocabulary, backend.context
        self.slots, self.max_rows = backend.slots, backend.max_rows

    def forward(self, segments):
        self.before_pass()
        self.passes.append(sum(len(segment.tokens) for segment in segments))
        assert 0 < self.passes[-1] <= self.max_rows
        assert max(segment.slots.max() for segment in segments) < self.slots
        return self.inner.forward(segments)


def teams_of(probabilities):
    """`Scores.teams`, by its definition."""
    members = np.pad(probabilities, (0, -len(probabilities) % TEAMS)).reshape(-1, TEAMS)
    return np.array([members.sum(0), members.max(0), members.argmax(0)], np.float32)


class Summing(Counting):
    """It also sums up its predictions, as the CPU backend does."""

    def forward(self, segments):
        found, count = super().forward(segments), max(segment.best for segment in segments)
        best = [np.argsort(-row, kind="stable")[:count].tolist() for row in found.logits]
        return found._replace(teams=np.array([teams_of(row) for row in np.exp(found.logprobs())]), best=best)


def backend_of(model):
    return model._parts.engine.backend


def word(token):
    return chr(ord("a") + token) if token < 26 else f"w{token}"


@dataclass(frozen=True)
class Listed:
    """Probabilities by context. The words are a, b, c, ..., and `stop` is the id of the one that ends a text."""

    rows: dict
    stop: int | None = None

    @property
    def size(self):
        return len(next(iter(self.rows.values())))

    def after(self, context):
        return self.rows.get(tuple(context), [1 / self.size] * self.size)

    def text(self, tokens):
        return " ".join(word(token) for token in tokens if token != self.stop)

    def model(self, slots=4096, max_rows=256, cost=1.0, kind=Counting):
        tokenizer = WordTokenizer([word(token) for token in range(self.size)])
        stops = frozenset({self.stop} - {None})
        backend = TableBackend(table := Table(tokenizer, stops, self.rows), slots)
        backend.max_rows = max_rows
        parts = Parts("table", table, Engine(kind(backend), cost), tokenizer, self.size, self.size, stops)
        return nextword.Model(parts, "full", None)


def random_table(seed, size=3, depth=4, stop=0, coarse=False):
    """Every context shorter than `depth` is listed. A coarse table is full of ties and zeros."""
    rng, rows = random.Random(seed), {}
    for length in range(depth):
        for context in itertools.product(range(size), repeat=length):
            weights = [rng.choice([0, 1, 1, 2]) if coarse else 0.05 + rng.random() ** 2 for _ in range(size)]
            weights[rng.randrange(size)] += not any(weights)
            rows[context] = [weight / sum(weights) for weight in weights]
    return Listed(rows, stop)


def tables(coarse=None):
    coarse = st.booleans() if coarse is None else st.just(coarse)
    return st.builds(
        random_table, st.integers(0, 10**6), st.integers(2, 4), st.just(4), st.sampled_from([0, 1, None]), coarse
    )


@st.composite
def settings(draw):
    """Keywords of `generate` that change which sequences there are, or what they score."""
    most = draw(st.integers(1, 4))
    optional = {
        "min_new_tokens": st.integers(0, most),
        "stop": st.lists(st.sampled_from(["b", "c", "b a", "a a", "c b"]), max_size=2),
        "logit_bias": st.dictionaries(st.integers(0, 1), st.sampled_from([-math.inf, -1.0, 2.0]), max_size=1),
        "repetition_penalty": st.sampled_from([0.7, 1.6]),
        "presence_penalty": st.sampled_from([-0.4, 0.9]),
        "frequency_penalty": st.just(0.35),
        "no_repeat_ngram": st.integers(1, 3),
    }
    return draw(st.fixed_dictionaries({"max_new_tokens": st.just(most)}, optional=optional))


def next_probabilities(table, prompt, new, options):
    """After bias and penalties. What `min_new_tokens` or `no_repeat_ngram` bans is 0, and the rest is not raised."""
    whole, weights = [*prompt, *new], []
    for token, probability in enumerate(table.after(whole)):
        logit = (math.log(probability) if probability else -math.inf) + options.get("logit_bias", {}).get(token, 0)
        if token in whole:
            logit *= options.get("repetition_penalty", 1) ** (-1 if logit > 0 else 1)
        logit -= options.get("presence_penalty", 0) * (token in new)
        weights.append(math.exp(logit - options.get("frequency_penalty", 0) * new.count(token)))
    n = options.get("no_repeat_ngram", 0)
    seen = [whole[start : start + n] for start in range(len(whole) - n + 1)] if n else []
    banned = {token for token in range(table.size) if [*whole, token][-n:] in seen}
    if len(new) < options.get("min_new_tokens", 0):
        banned.add(table.stop)
    return [0 if token in banned or not weight else weight / sum(weights) for token, weight in enumerate(weights)]


def has_ended(table, new, options):
    stopped = new[-1] == table.stop or any(stop in table.text(new) for stop in options.get("stop", []))
    return stopped or len(new) == options["max_new_tokens"]


def all_sequences(table, prompt, options, reshape=lambda probabilities: probabilities, new=()):
    """Brute force: the probability of every continuation that can come out."""
    if new and has_ended(table, new, options):
        return {new: 1.0}
    return {
        sequence: probability * rest
        for token, probability in enumerate(reshape(next_probabilities(table, prompt, new, options)))
        if probability
        for sequence, rest in all_sequences(table, prompt, options, reshape, (*new, token)).items()
    }


def filtered(probabilities, temperature=1.0, top_k=None, top_p=None, min_p=None):
    """The sampling filters, by sorting everything."""
    ranked = sorted(range(len(probabilities)), key=lambda token: -probabilities[token])[: top_k if temperature else 1]
    weights = {token: (probabilities[token] / probabilities[ranked[0]]) ** (1 / (temperature or 1)) for token in ranked}
    if top_p is not None and top_p < 1:
        masses = list(itertools.accumulate(weights.values()))
        ranked = ranked[: 1 + next(i for i, mass in enumerate(masses) if mass / masses[-1] >= top_p - 1e-6)]
    kept = {token: weights[token] for token in ranked if weights[token] >= (min_p or 0) - 1e-12}
    total = sum(kept.values())
    return [kept.get(token, 0) / total for token in range(len(probabilities))]


def misfit(results, expected):
    """Pearson's chi-square as a normal deviate (Wilson and Hilferty). Chance exceeds 4 once in 30,000 times."""
    counts = dict.fromkeys(expected, 0)
    for result in results:
        if tuple(result.tokens) not in counts:
            return math.inf
        counts[tuple(result.tokens)] += 1
    cells, seen, due = [], 0, 0.0
    for sequence in sorted(expected, key=expected.get):  # rare sequences share a cell
        seen, due = seen + counts[sequence], due + expected[sequence] * len(results)
        if due >= 5:
            cells.append((seen - due) ** 2 / due)
            seen, due = 0, 0.0
    variance = 2 / (9 * (len(cells) - 1))
    return ((sum(cells) / (len(cells) - 1)) ** (1 / 3) - 1 + variance) / math.sqrt(variance)
