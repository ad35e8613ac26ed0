"""The kernels against transformers, on every instruction set and on sizes that fill no vector evenly."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextword import NextwordError
from nextword.backends import Segment
from nextword.backends.cpu import isa, packing
from nextword.backends.cpu.backend import MAX_ROWS, MOST_RANKED, CpuBackend
from nextword.backends.cpu.records import FLOAT_BITS, INTEGER_BITS
from nextword.spec import ModelSpec
from tests.conformance import SHAPES, tiny
from tests.tables import teams_of
from tests.tiny import FAMILIES


def backend(weights, instructions, bits, threads=2, tensor=None):
    widths = dict.fromkeys(packing.matrix_names(weights.spec), bits)
    arrays = packing.pack(weights.spec, tensor or weights.tensor, instructions, widths, {})
    return CpuBackend(weights.spec, packing.network(weights.spec, arrays), weights.rows, instructions, threads)


def run(model, tokens, cuts=(), slots=None):
    slots = np.arange(len(tokens)) if slots is None else slots
    edges = sorted({*cuts, *range(0, len(tokens), model.max_rows), len(tokens)})
    parts = [model.forward([Segment(tokens[a:b], slots[:b], b - a)]).logprobs() for a, b in pairwise(edges)]
    return np.concatenate(parts)


def test_the_portable_path_runs_everywhere():
    assert isa.available()[-1].name == "portable"


@pytest.mark.parametrize("shape", SHAPES)
def test_fp32_agrees_with_transformers(instructions, shape):
    weights, tokens, expected, _ = tiny(shape)
    found = run(backend(weights, instructions, FLOAT_BITS), tokens)
    assert np.abs(found - expected).max() < 2e-4
    assert (found.argmax(axis=1) == expected.argmax(axis=1)).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_integer_arithmetic_agrees_with_transformers(instructions, shape):
    weights, tokens, expected, _ = tiny(shape)
    assert np.abs(run(backend(weights, instructions, max(INTEGER_BITS)), tokens) - expected).mean() < 2e-3


@pytest.mark.parametrize("bits", INTEGER_BITS)
def test_few_rows_and_many_read_the_same_weights_at_every_width(instructions, bits):
    weights, tokens, _, _ = tiny("gpt2, several groups")
    model = backend(weights, instructions, bits)
    assert (run(model, tokens[:36], cuts=np.cumsum(range(8)).tolist()) == run(model, tokens[:36])).all()


@pytest.mark.parametrize("bits", [7, 10, FLOAT_BITS])
def test_hints_change_no_bit(instructions, bits):
    weights, tokens, _, _ = tiny("gpt2, several groups")
    hinting, silent = backend(weights, instructions, bits), backend(weights, instructions, bits)
    silent.network.reach[0] = 0
    cuts = np.cumsum([140, 1, 2, 3, 4, 7]).tolist()
    assert hinting.network.reach[0]
    assert (run(hinting, tokens[:200], cuts) == run(silent, tokens[:200], cuts)).all()


def test_each_bit_halves_the_error(instructions):
    weights, tokens, expected, _ = tiny("gpt2, several groups")
    errors = [np.abs(run(backend(weights, instructions, bits), tokens) - expected).mean() for bits in INTEGER_BITS]
    for bits, (narrow, wide) in zip(INTEGER_BITS[1:], pairwise(errors), strict=True):
        # At the widest weights of a unit, the inputs' rounding has caught up. The next unit starts without it.
        least = 1.2 if bits == max(INTEGER_BITS) or (bits == 8 and instructions.dot8) else 1.5
        assert least < narrow / wide < (3.5 if bits == 9 and instructions.dot8 else 2.5)


@pytest.mark.parametrize(("bits", "error"), [(8, 2e-2), (max(INTEGER_BITS), 1e-3)])
def test_the_largest_weights_times_the_largest_inputs_do_not_overflow(instructions, bits, error):
    weights, tokens, _, _ = tiny("gpt2, whole groups")

    def tensor(name):  # every input of the head is 1000, and every weight of its first two rows is as large as can be
        values = weights.tensor(name).copy()
        if name.startswith("final_norm"):
            values[:] = 1000 * name.endswith("bias")
        if name == "tokens.weight":
            values[0], values[1] = 1, -1
        return values

    logits = backend(weights, instructions, bits, tensor=tensor).forward([Segment(tokens[:1], np.arange(1), 1)]).logits
    assert logits[0, :2] == pytest.approx([128_000, -128_000], rel=error)


@pytest.mark.parametrize("bits", [FLOAT_BITS, 7, 9])
@pytest.mark.parametrize("shape", [*FAMILIES, "llama, wide heads and biases"])
@settings(max_examples=8)
@given(cuts=st.sets(st.integers(1, 149), max_size=30), threads=st.integers(1, 4), seed=st.integers(0, 99))
def test_chunks_slots_and_threads_change_no_bit(instructions, shape, bits, cuts, threads, seed):
    weights, tokens, _, _ = tiny(shape)
    expected = run(backend(weights, instructions, bits, threads=1), tokens)
    model = backend(weights, instructions, bits, threads)
    slots = np.random.default_rng(seed).permutation(model.slots)[: len(tokens)]
    assert (run(model, tokens, cuts | {3, 5}, slots) == expected).all()


@pytest.mark.parametrize("bits", [FLOAT_BITS, 7, 10])
@settings(max_examples=10)
@given(lengths=st.lists(st.integers(1, 40), min_size=1, max_size=7).filter(lambda each: sum(each) <= MAX_ROWS))
def test_a_ragged_batch_gives_each_sequence_the_bits_that_it_gets_alone(instructions, bits, lengths):
    weights, tokens, _, _ = tiny("llama")
    model = backend(weights, instructions, bits)
    segments = [Segment(tokens[i : i + n], np.arange(n) * 7 + i, (n + i) // 7) for i, n in enumerate(lengths)]
    segments = [segment._replace(outputs=min(segment.outputs, len(segment.tokens))) for segment in segments]
    alone = np.concatenate([model.forward([segment]).logits for segment in segments])
    assert (model.forward(segments).logits == alone).all()


@pytest.mark.parametrize("vocabulary", [1, 5, 256, 257, 1000])
@pytest.mark.parametrize("distinct", [3, 1000])
def test_the_summary_agrees_with_the_logits_and_ties_go_to_the_lowest_id(instructions, vocabulary, distinct):
    spec, random = ModelSpec("llama", vocabulary, 8, 20, 1, 2, 2, 10, 30), np.random.default_rng(0)
    tensors = {name: random.standard_normal(shape, np.float32) for name, shape in spec.shapes().items()}
    for name in tensors.keys() & {"tokens.weight", "head.weight"}:
        tensors[name] = tensors[name][random.integers(min(distinct, vocabulary), size=vocabulary)]
    weights = SimpleNamespace(spec=spec, tensor=tensors.get, rows=lambda name, ids: tensors[name][ids])
    model = backend(weights, instructions, FLOAT_BITS)
    for count in 0, 1, 7, MOST_RANKED:
        found = model.forward([Segment([0, vocabulary - 1, 0], np.arange(3), 3, best=count)])
        for scores, logprobs in zip(found.scores(), found.logprobs(), strict=True):
            np.testing.assert_allclose(scores.teams, teams_of(np.exp(logprobs)), rtol=1e-4, atol=1e-20)
            assert scores.best == np.argsort(-scores.logits, kind="stable")[:count].tolist()


def test_even_attention_to_the_largest_values_does_not_overflow(instructions):
    weights, tokens, _, _ = tiny("gpt2, whole groups")

    def tensor(name):  # all scores are 0, and the whole length of each value lies in one dimension
        values = weights.tensor(name) * (0 if ".qkv." in name else 1)
        if name.endswith("qkv.bias"):
            values[2 * len(values) // 3 :: weights.spec.head_width] = 5
        return values

    exact, rounded = (run(backend(weights, instructions, bits, tensor=tensor), tokens) for bits in (FLOAT_BITS, 13))
    assert len(tokens) > 64
    assert np.abs(exact - rounded).max() < 0.02


def test_a_segment_can_build_on_another_in_the_same_pass(instructions):
    weights, tokens, expected, _ = tiny("gpt2")
    segments = [Segment(tokens[:70], np.arange(70), 0), Segment(tokens[70:72], np.arange(72), 2)]
    found = backend(weights, instructions, FLOAT_BITS).forward(segments).logprobs()
    assert np.abs(found - expected[70:72]).max() < 2e-4


@pytest.mark.parametrize(
    "segment",
    [
        Segment([301], np.arange(1), 1),
        Segment([-1], np.arange(1), 1),
        Segment([1], np.array([-1]), 1),
        Segment([1], np.array([10**9]), 1),
        Segment([1], np.arange(151), 1),
        Segment([1, 2], np.arange(1), 1),
        Segment([1], np.arange(1), 2),
        Segment([], np.arange(1), 0),
    ],
)
def test_no_index_out_of_range_reaches_a_kernel(segment):
    with pytest.raises(ValueError, match=r"A (pass|segment)"):
        backend(tiny("gpt2")[0], isa.chosen(), 8).forward([segment])


@pytest.mark.parametrize("bits", [FLOAT_BITS, 7, 10])
def test_overflow_inside_the_model_is_an_error_and_not_a_token(instructions, bits):
    weights = tiny("gpt2")[0]

    def tensor(name):
        return weights.tensor(name) * (1e30 if name.startswith(("0.up.w", "0.down.w")) else 1)

    with pytest.raises(NextwordError, match="not a number"):
        backend(weights, instructions, bits, tensor=tensor).forward([Segment([1, 2], np.arange(2), 1)])
