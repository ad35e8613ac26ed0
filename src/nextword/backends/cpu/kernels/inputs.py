"""From a row of floats to the encoded groups that a matrix multiplies."""

from nextword.backends.cpu.kernels.groups import encode, group_words, padded, unit_of
from nextword.backends.cpu.kernels.language import LANES, kernel
from nextword.backends.cpu.kernels.rows import normalize
from nextword.backends.cpu.kernels.team import scratch, share
from nextword.backends.cpu.kernels.vectors import fma, keep_first, load, rotate, store
from nextword.backends.cpu.records import FLOAT_BITS, GROUP, INPUT_LENGTH, ROW_BLOCK, Floats, Matrix, Norm, Pass, Worker

TOGETHER = 8  # the most rows in a task
NORMALIZE, ENCODE = 1, 2


@kernel
def encode_inputs(batch: Pass, matrix: Matrix, group: int, rows: int, inputs: Floats, target: Floats) -> None:
    """Encode [rows, GROUP] inputs of one group, as the packed weights expect them. `inputs` is overwritten.

    Each step takes all rows in turn, so that one row's need not wait for the result of its last.
    """
    unit, start = unit_of(matrix.bits), group * GROUP
    for lane in range(0, GROUP, LANES):
        sums, squares = matrix.moments + (start + lane), matrix.moments + (padded(matrix.inputs) + start + lane)
        centre, gain = load(matrix.centre + (start + lane)), load(matrix.gain + (start + lane))
        for row in range(rows):
            x = keep_first(load(inputs + (row * GROUP + lane)), matrix.inputs - start - lane, 0.0)
            if batch.space.calibrating[0]:
                store(sums, load(sums) + x)
                store(squares, fma(x, x, load(squares)))
            store(inputs + (row * GROUP + lane), (x - centre) * gain)
    for row in range(0 if unit == FLOAT_BITS else rows):
        rotate(inputs + row * GROUP)
    encode(rows, inputs, GROUP, GROUP, unit, INPUT_LENGTH, target)


@kernel
def prepare(
    worker: Worker, batch: Pass, steps: int, norm: Norm, matrix: Matrix, rows: int, source: Floats, normed: Floats
) -> None:
    """As `steps` says: normalize `source` by `norm` into `normed`; encode the outcome for `matrix`; or both."""
    width, words, inputs = padded(matrix.inputs), group_words(unit_of(matrix.bits)), scratch(worker, batch)
    # While calibrating there are few rows, and one thread sums their moments.
    together = ROW_BLOCK if batch.space.calibrating[0] else max(1, min(TOGETHER, (rows - 1) // worker.threads + 1))
    for task in share(worker, (rows + together - 1) // together):
        first, count = task * together, min(together, rows - task * together)
        for row in range(first, first + count if steps & NORMALIZE else 0):
            normalize(batch.network, norm, source + row * width, normed + row * width)
        start = (normed if steps & NORMALIZE else source) + first * width
        for group in range(width // GROUP if steps & ENCODE else 0):
            for row in range(count):
                for lane in range(0, GROUP, LANES):
                    store(inputs + (row * GROUP + lane), load(start + (row * width + group * GROUP + lane)))
            encode_inputs(batch, matrix, group, count, inputs, batch.space.encoded + (group * rows + first) * words)
