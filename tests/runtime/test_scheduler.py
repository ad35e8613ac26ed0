import dataclasses
import gc
import itertools
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import nextword
from nextword import Beam, Contrastive, Exhaustive, Greedy, NextwordError, Sample, Speculative
from nextword.api.settings import read_settings
from nextword.runtime import Engine, scheduler
from tests.tables import Counting, backend_of, random_table
from tests.tiny import save_tiny_model

ENDLESS = random_table(0, size=5, depth=3, stop=None)


@pytest.fixture(autouse=True)
def nothing_is_left_running():
    yield
    assert not scheduler.reserved()
    assert not scheduler.lock.locked()


@pytest.fixture(scope="module", params=["table", "gpt2", "llama"])
def models(request, tmp_path_factory):
    """A function that gives a model and a companion with empty caches of a given size."""
    if request.param == "table":
        pair = [random_table(seed, size=3, depth=9).model() for seed in range(2)]
    else:
        folders = [tmp_path_factory.mktemp(request.param) for _ in range(2)]
        for seed, folder in enumerate(folders):
            save_tiny_model(folder, request.param, seed)
        pair = [nextword.load(folder, precision="full") for folder in folders]

    def limited(model, slots, max_rows):
        backend = Counting(backend_of(model))
        backend.slots, backend.max_rows = slots, max_rows
        return nextword.Model(dataclasses.replace(model._parts, engine=Engine(backend, 1)), "full", None)

    return lambda slots=1000, max_rows=96: [limited(model, slots, max_rows) for model in pair]


def requests(model, other):
    strategies = [
        Greedy(),
        Sample(top_p=0.9),
        Beam(3),
        Beam(9, 0),
        Speculative(other, lookahead=4),
        Speculative(model, Greedy()),
        Speculative("lookup"),
        Contrastive(other, width=2, amateur_context=1),
    ]
    common = {"seed": 1, "alternatives": 2, "trace": True, "min_new_tokens": 2, "max_new_tokens": 6}
    mixed = [(model, [1, 2, 1, 1][: 1 + n % 4], common | {"strategy": s}) for n, s in enumerate(strategies)]
    return [
        *mixed,
        (other, [2, 2], common | {"strategy": Speculative(model, lookahead=2), "repetition_penalty": 1.5}),
        (model, [2], common | {"strategy": Exhaustive(budget=400), "max_new_tokens": 2}),
    ]


def alone(models):
    results = []
    for index in range(len(requests(*models()))):
        model, prompt, options = requests(*models())[index]
        results.append(model.generate(prompt, **options))
    return results


@pytest.mark.parametrize(("slots", "max_rows"), [(1000, 96), (40, 7), (10, 96), (10, 1)])
def test_a_mixed_batch_gives_each_request_what_it_gets_alone(models, slots, max_rows):
    expected, jobs, pair = alone(models), [], models(slots, max_rows)
    for model, prompt, options in requests(*pair):
        [request] = model._requests([prompt], read_settings(options))
        jobs += map(request.job, request.tasks())
    assert [result for [result] in scheduler.run(jobs)] == expected


@pytest.mark.parametrize(("slots", "max_rows"), [(1000, 96), (24, 5)])
def test_threads_get_what_they_get_alone(models, slots, max_rows):
    def call(number, model, prompt, options):
        if number % 3:
            return model.generate(prompt, **options)
        stream = model.stream(prompt, **options)
        assert "".join(stream) == stream.result.text
        return stream.result

    expected, work = alone(models), requests(*models(slots, max_rows)) * 4
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(call, range(len(work)), *zip(*work, strict=True), timeout=60)) == expected * 4


def test_requests_of_different_strategies_share_each_pass():
    model = ENDLESS.model()
    stream = model.stream([1], max_new_tokens=9)
    next(stream)
    model.generate([2], strategy=Beam(3), max_new_tokens=4)
    assert backend_of(model).passes == [1, 1, 2, 4, 4, 4]
    stream.close()


def test_a_long_prompt_takes_a_small_share_of_each_pass_only_while_a_stream_is_flowing():
    model = ENDLESS.model()
    model.generate([3] * 500, max_new_tokens=1)
    stream = model.stream([1], max_new_tokens=99)
    next(stream)
    model.generate([2] * 200, max_new_tokens=1)
    assert backend_of(model).passes == [256, 244, 1, 1, 66, 66, 66, 6]
    stream.close()


def test_a_stream_goes_on_while_a_draft_reads_a_long_prompt():
    model, draft = ENDLESS.model(), ENDLESS.model()
    stream = model.stream([1], max_new_tokens=99)
    next(stream)
    seen = []
    backend_of(draft).before_pass = lambda: seen.append(len(backend_of(model).passes))
    model.generate([2] * 200, strategy=Speculative(draft, lookahead=1), max_new_tokens=2)
    assert seen == [2, 3, 4, 5]
    stream.close()


def test_requests_wait_for_a_full_cache_and_nothing_is_computed_twice():
    model, prompts, reserved = ENDLESS.model(slots=25), [[token] * 4 for token in range(5)], []
    backend_of(model).before_pass = lambda: reserved.append(scheduler.reserved().total())
    results = model.generate(prompts, max_new_tokens=6, seed=0)
    assert results == ENDLESS.model().generate(prompts, max_new_tokens=6, seed=0)
    assert max(reserved) == 20
    assert sum(backend_of(model).passes) == 5 * (4 + 5)


def test_a_stream_that_is_not_read_cannot_block_the_cache():
    model = ENDLESS.model(slots=12)
    stream = model.stream([1], max_new_tokens=10, seed=0)
    first = next(stream)
    other = model.generate([1], max_new_tokens=10, seed=0)
    assert first + "".join(stream) == other.text


def test_a_small_exhaustive_search_does_not_reserve_the_whole_cache():
    model, reserved = ENDLESS.model(), []
    backend_of(model).before_pass = lambda: reserved.append(scheduler.reserved().total())
    model.generate([1], strategy=Exhaustive(budget=200), max_new_tokens=3)
    assert max(reserved) == 201


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("passes", [0, 2])
def test_a_failed_pass_frees_all_slots_and_leaves_no_false_cache(error, passes):
    table = random_table(4, depth=8, stop=None)
    model, options = table.model(slots=40), {"max_new_tokens": 5, "seed": 0, "samples": 10}

    def fail():
        if len(backend_of(model).passes) == passes:
            raise error

    backend_of(model).before_pass = fail
    with pytest.raises(error):
        model.generate([1, 2], **options)
    assert not scheduler.reserved()
    backend_of(model).before_pass = lambda: None
    assert model.generate([1, 2], **options) == table.model().generate([1, 2], **options)


def test_a_request_that_fails_leaves_the_others_running():
    model = ENDLESS.model()
    stream = model.stream(seed=0)
    first = next(stream)
    with pytest.raises(NextwordError, match="No token is left"):
        model.generate(no_repeat_ngram=1, samples=100)
    assert scheduler.reserved().total() == 101
    assert first + "".join(stream) == model.generate(seed=0).text


def test_ctrl_c_reaches_only_the_call_that_was_running():
    class Interrupted(Sample):
        def unfiltered(self, logprobs):
            if pressed:
                raise KeyboardInterrupt
            return super().unfiltered(logprobs)

    model, pressed = ENDLESS.model(), False
    stream = model.stream(strategy=Interrupted())
    next(stream)
    pressed = True
    with pytest.raises(KeyboardInterrupt):
        model.generate()
    with pytest.raises(NextwordError, match="interrupted"):
        list(stream)


@pytest.mark.parametrize("start", [lambda model: model.stream(), lambda model: model.generate_each([""] * 70)])
def test_dropping_an_iterator_stops_its_work(start):
    model = ENDLESS.model(max_rows=2)
    iterator = start(model)
    next(iterator)
    assert scheduler.reserved()
    del iterator
    assert not scheduler.reserved()
    passes = list(backend_of(model).passes)
    ENDLESS.model().generate(max_new_tokens=3)
    assert backend_of(model).passes == passes


def test_a_dropped_model_is_released_without_the_garbage_collector():
    gc.disable()
    try:
        pair = [ENDLESS.model(), ENDLESS.model()]
        backends = [weakref.ref(backend_of(model)) for model in pair]
        for model, prompt, options in requests(*pair):
            model.generate(prompt, stop="z", **options)
            next(model.stream(prompt, **options))
            model.score(prompt)
        del pair, model, options
        assert [backend() for backend in backends] == [None, None]
    finally:
        gc.enable()


def test_ctrl_c_at_any_moment_leaves_the_scheduler_free_and_the_cache_true():
    """Python handles a signal when a C function returns, so this interrupts after each such call in turn."""
    table, options = random_table(4, depth=5, stop=None), {"max_new_tokens": 2, "seed": 0, "samples": 2}
    expected = table.model().generate([1, 2], **options)

    def interrupt(frame, event, function):
        if event == "c_return" and function.__name__ != "__enter__" and next(calls) == moment:
            raise KeyboardInterrupt

    for moment in itertools.count():
        model, calls = table.model(slots=4), itertools.count()
        with suppress(KeyboardInterrupt):
            sys.setprofile(interrupt)
            model.generate([1, 2], **options)
            sys.setprofile(None)
            break
        assert not scheduler.lock.locked()
        assert not scheduler.reserved()
        assert model.generate([1, 2], **options) == expected, moment
    assert moment > 100
