"""Each array that a kernel is given lies against a page that may not be touched, so a stray access ends the process."""

import ctypes
import mmap
import sys
from random import Random

import numpy as np
import pytest

from nextword.backends import Segment
from nextword.backends.cpu import packing
from nextword.backends.cpu.backend import MAX_ROWS, MOST_RANKED, CpuBackend
from nextword.backends.cpu.records import FLOAT_BITS, GROUP, INTEGER_BITS, Record, Worker, Workspace
from nextword.backends.cpu.threads import Team
from nextword.spec import ModelSpec

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses mprotect")

SIZES = [1, 2, 15, 17, 63, 64, 65, 128, 130]


def any_spec(choose):
    kv_heads, sharing = choose([(1, 1), (3, 1), (2, 3), (1, 49), (1, 100)])
    head_width = choose(SIZES) if sharing < 10 else 2
    return ModelSpec(
        "llama",
        *(choose(SIZES), choose([5, 64, 65, 300]), choose(SIZES), choose([1, 2])),
        *(kv_heads * sharing, kv_heads, head_width, choose(SIZES)),
        gated=choose([False, True]),
        post_norm=choose([False, True]),
        rotary_base=choose([None, 1e4]) if head_width % 2 == 0 else None,
    )


def fenced(array, spare, at_end):
    """A copy that starts just after such a page, or that ends `spare` bytes before one."""
    page, size = mmap.PAGESIZE, array.nbytes + spare
    memory = np.frombuffer(mmap.mmap(-1, size + -size % page + 2 * page), np.uint8)
    for fence in memory[:page], memory[-page:]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(page), 0) == 0
    start = len(memory) - page - size if at_end else page
    memory[start : start + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
    return memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)


@pytest.mark.parametrize("seed", range(40))
def test_no_kernel_strays_from_its_arrays_whatever_the_sizes(instructions, seed):
    choose, at_end = Random(seed).choice, seed % 4 > 0
    spec, bits = any_spec(choose), choose([FLOAT_BITS, choose(INTEGER_BITS)])
    random, word, copies = np.random.default_rng(0), Record._word, []
    tensors = {name: random.standard_normal(shape, np.float32) for name, shape in spec.shapes().items()}
    arrays = packing.pack(spec, tensors.get, instructions, dict.fromkeys(packing.matrix_names(spec), bits), {})
    model = CpuBackend(spec, packing.network(spec, arrays), lambda name, ids: tensors[name][ids], instructions, 2)
    model.space.calibrating[0] = choose([0, 1])

    rows, segments = choose([1, 3, 7, MAX_ROWS, MAX_ROWS]), []
    while rows:
        new = min(rows, spec.context)
        slots = model.slots - 1 - np.arange(spec.context) if at_end else np.arange(new)
        wants = choose(["scores", "hidden", "attention"]) if len(segments) < 3 else "scores"
        segments.append(Segment([spec.vocabulary - 1] * new, slots, new, wants, choose([0, 1, MOST_RANKED])))
        rows -= new

    def fenced_word(record, field):
        if not isinstance(field, np.ndarray) or isinstance(record, Worker):
            return word(record, field)
        copies.append((field, fenced(field, 4 * GROUP * isinstance(record, Workspace), at_end)))
        return copies[-1][1].ctypes.data

    def run(team, batch, run=Team.run):
        run(team, batch)
        for original, copy in copies:
            original[...] = copy

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Record, "_word", fenced_word)
        patch.setattr(Team, "run", run)
        found = model.forward(segments)
    assert copies
    assert np.exp(found.logprobs()).sum(1) == pytest.approx(1, abs=1e-3)
