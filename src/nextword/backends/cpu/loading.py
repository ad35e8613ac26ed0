"""From a checkpoint's weights to a running backend, by way of the store."""

from typing import Literal

import numpy as np

from nextword import store
from nextword.backends import PROMISES, Precision
from nextword.backends.cpu import isa
from nextword.backends.cpu.backend import CpuBackend
from nextword.backends.cpu.calibration import calibrate
from nextword.backends.cpu.hints import fastest_reach
from nextword.backends.cpu.library import code_version, load_library
from nextword.backends.cpu.packing import Arrays, network
from nextword.backends.cpu.threads import team_size
from nextword.checkpoint import Checkpoint
from nextword.progress import working

DRAFT_PROMISE = 0.1  # four to six bits a weight; more bits raise the share of accepted guesses too little


def load_backend(checkpoint: Checkpoint, precision: Precision | Literal["draft"], threads: int | None) -> CpuBackend:
    promise = DRAFT_PROMISE if precision == "draft" else PROMISES[precision]
    weights, instructions = checkpoint.weights(), isa.chosen()
    load_library(instructions)

    def run(arrays: Arrays) -> CpuBackend:
        return CpuBackend(weights.spec, network(weights.spec, arrays), weights.rows, instructions, team_size(threads))

    def build() -> Arrays:
        with working(f"Packing {checkpoint.name} at {precision} precision (once)"):
            arrays = calibrate(weights, instructions, promise, run)
            return arrays | {"reach": np.array([fastest_reach(run(arrays))])}

    version = store.digest(code_version(), weights.fingerprint)
    label = f"{checkpoint.source.repository or checkpoint.source.folder} {precision} {instructions.name}"
    subject = store.digest(str(checkpoint.source.folder), *isa.target(instructions))  # `reach` holds for one CPU
    return run(store.fetch(store.Entry("weights", label, subject, version), build))
