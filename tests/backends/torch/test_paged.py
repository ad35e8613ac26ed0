"""The Triton kernels against attention in fp64: on a GPU if there is one, and in Triton's interpreter anywhere."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from nextword.backends import Segment
from nextword.backends.torch.grid import SPARE_SLOTS, fields, lay_out

paged = pytest.importorskip("nextword.backends.torch.paged")

SLOTS = 400
CASES = [  # heads, key heads, their size, format; and each sequence's cached and new tokens
    (2, 2, 64, torch.float16, [(140, 1), (0, 1), (17, 1), (127, 1), (64, 1)]),
    (6, 2, 20, torch.float32, [(0, 21), (130, 3)]),
    (20, 1, 3, torch.float16, [(5, 2)]),
    (1, 1, 150, torch.float32, [(30, 7)]),
]


def check(device, heads, kv_heads, size, dtype, spans):
    torch.manual_seed(0)
    free = iter(np.random.default_rng(0).permutation(SLOTS))
    segments = [Segment([0] * new, np.fromiter(free, np.int64, cached + new), 0) for cached, new in spans]
    cells, rows, ends = lay_out(segments, SLOTS)
    entries = torch.randn(SLOTS + SPARE_SLOTS, 2 * kv_heads, size).to(device, dtype)
    new = torch.randn(len(cells), rows, heads + 2 * kv_heads, size).to(device, dtype)
    expected = entries.clone()
    expected[torch.from_numpy(fields(rows, cells)[2])] = new[:, :, heads:]

    parts = new.transpose(1, 2).split([heads, kv_heads, kv_heads], 1)
    mixed = paged.attend(torch.from_numpy(cells).to(device), entries, *parts).transpose(1, 2).flatten(0, 1)
    assert (entries[:SLOTS] == expected[:SLOTS]).all()
    for (tokens, slots, *_), end in zip(segments, ends, strict=True):
        for back in range(len(tokens)):
            keys, values = (
                expected[slots[: len(slots) - back]].double().repeat_interleave(heads // kv_heads, 1).chunk(2, 1)
            )
            weights = ((keys * new.flatten(0, 1)[end - back - 1, :heads]).sum(2, True) / size**0.5).softmax(0)
            error = (mixed[end - back - 1] - (weights * values).sum(0)).abs().max()
            assert error < (2e-3 if dtype == torch.float16 else 3e-6)


@pytest.mark.parametrize("case", CASES)
def test_on_cuda(cuda, case):
    check(cuda, *case)


def test_in_the_interpreter():
    """Triton chooses its interpreter as it is imported, so this takes a process of its own."""
    command = [sys.executable, "-m", "tests.backends.torch.test_paged"]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


if __name__ == "__main__":
    for each in CASES:
        check("cpu", *each)
