import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextword import Beam, Greedy, NextwordError, Speculative
from nextword.backends import Outputs
from nextword.decoding.seam import Ask
from nextword.decoding.tokens import Tokens
from nextword.runtime import Engine
from tests.tables import Counting, backend_of, random_table

ENDLESS = random_table(0, size=5, depth=3, stop=None)


class Mirror:
    """Its scores are the tokens that it finds in a sequence's slots."""

    vocabulary = context = 12

    def __init__(self, slots, max_rows):
        self.slots, self.max_rows, self.cache = slots, max_rows, np.full(slots, -1)

    def forward(self, segments):
        for tokens, slots, *_ in segments:
            self.cache[slots[-len(tokens) :]] = tokens
        rows = [
            self.cache[slots[: len(slots) - back]] for _, slots, count, *_ in segments for back in range(count)[::-1]
        ]
        return Outputs(rows, np.zeros(len(rows)))


ASKS = st.tuples(st.integers(0, 99), st.lists(st.integers(0, 1), max_size=5), st.integers(1, 12), st.booleans())


@given(st.lists(st.lists(ASKS, min_size=1, max_size=6), max_size=12), st.integers(12, 30), st.integers(1, 9))
def test_every_answer_comes_from_the_right_prefix_however_small_the_cache_and_the_pass(batches, slots, max_rows):
    engine, known = Engine(Counting(Mirror(slots, max_rows)), 1), [Tokens([0]), Tokens([1, 0, 1])]
    for batch in batches:
        asks = []
        for index, more, last, afresh in batch:
            tokens = known[index % len(known)]
            for token in more[: 12 - len(tokens)]:
                tokens = tokens.then(token)
            known.append(Tokens(tokens.ids) if afresh else tokens)
            asks.append((Ask(engine, known[-1], min(last, len(tokens)), guess=index % 3 == 0), []))
        for _ in range(12 * len(asks)):
            if pending := [(ask, answer) for ask, answer in asks if len(answer) < ask.last]:
                engine.answer(pending)
        for (_, tokens, last, *_), answer in asks:
            prefixes = [tokens.ids[: end + 1].tolist() for end in range(len(tokens))]
            assert [scores.logits.tolist() for scores in answer] == prefixes[-last:]


@pytest.mark.parametrize("slots", [4096, 50 + 4 * 4])
def test_beams_share_their_prefix(slots):
    model = ENDLESS.model(slots)
    model.generate([1] * 50, strategy=Beam(4), max_new_tokens=5)
    assert backend_of(model).passes == [50, 4, 4, 4, 4]


def test_samples_and_later_calls_share_a_prompt():
    model = ENDLESS.model()
    model.generate([1] * 50, samples=8, max_new_tokens=1)
    model.generate([1] * 50 + [2, 2], max_new_tokens=1)
    assert backend_of(model).passes == [50 + 7, 2]


def test_the_prefix_unused_for_longest_is_evicted():
    model = ENDLESS.model(slots=25)
    for first in 0, 1, 0, 2, 0, 1:
        model.generate([first] * 10, max_new_tokens=1)
    assert backend_of(model).passes == [10, 10, 1, 10, 1, 5]


def test_old_prefixes_hold_only_a_few_contexts_of_a_large_cache():
    backend = Mirror(slots=1000, max_rows=12)
    engine = Engine(backend, 1, on_cpu=True)
    for first in range(50):
        engine.answer([(Ask(engine, Tokens([first] * 12)), [])])
    assert (backend.cache >= 0).sum() == 4 * 12


def test_running_jobs_lose_nothing_however_many_contexts_they_fill():
    model = ENDLESS.model(slots=60 * ENDLESS.model().context)
    Engine.__init__(model._parts.engine, backend_of(model), 1, on_cpu=True)
    prompts = [[a, b] + [1] * (model.context // 2) for a in range(5) for b in range(5)]
    model.generate(prompts, max_new_tokens=3)
    assert sum(backend_of(model).passes) == 5 + 25 * (1 + model.context // 2 + 2)


def test_a_wrong_guess_gives_its_slot_back():
    backend = Mirror(slots=1000, max_rows=12)
    engine, tokens = Engine(backend, 1), Tokens([0])
    for _ in range(8):
        guesses = [(Ask(engine, tokens.perhaps(guess), guess=True), []) for guess in (1, 2, 3)]
        engine.answer([(Ask(engine, tokens), []), *guesses])
        tokens = tokens.then(0)
    assert (backend.cache >= 0).sum() == 8 + 3


def test_a_draft_may_guess_more_tokens_than_a_pass_has_rows():
    strategy = Speculative(ENDLESS.model(), Greedy(), lookahead=8)
    result = ENDLESS.model(max_rows=3).generate(strategy=strategy, max_new_tokens=20)
    assert result.tokens == ENDLESS.model().generate(strategy=Greedy(), max_new_tokens=20).tokens


def test_a_prompt_that_the_cache_can_never_hold_is_refused():
    with pytest.raises(NextwordError, match=r"11 tokens.*holds 10"):
        ENDLESS.model(slots=10).generate([1] * 11)
