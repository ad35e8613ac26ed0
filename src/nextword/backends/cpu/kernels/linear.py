"""Matrix products over packed weights."""

from nextword.backends.cpu.kernels.groups import encode, group_words, padded, unit_of
from nextword.backends.cpu.kernels.language import LANES, inlined, kernel
from nextword.backends.cpu.kernels.rows import activation
from nextword.backends.cpu.kernels.team import scratch, share
from nextword.backends.cpu.kernels.tiles import BLOCK_WORDS, multiply_packed, packed_words
from nextword.backends.cpu.kernels.vectors import clear, fetch, fma, keep_first, load, rotate, store
from nextword.backends.cpu.records import FLOAT_BITS, GROUP, INPUT_LENGTH, ROW_BLOCK, Floats, Matrix, Pass, Worker

ENCODED_TOGETHER = 32  # groups; fewer would not be worth a task
LONGEST_SPAN = 16  # panels in a task
SET, ADD, ACTIVATE_AND_ADD = range(3)  # whether the product is added to its target, and its input first activated


@inlined
def _balance(batch: Pass, matrix: Matrix, row: Floats, start: int, activated: bool, target: Floats) -> None:
    """The group of a row's inputs from `start` on, as the packed weights expect it."""
    for lane in range(start, start + GROUP, LANES):
        x = activation(batch.network, row + lane, matrix.inputs) if activated else load(row + lane)
        if batch.space.calibrating[0]:
            sums, squares = matrix.moments + lane, matrix.moments + (padded(matrix.inputs) + lane)
            store(sums, load(sums) + x)
            store(squares, fma(x, x, load(squares)))
        x = (x - load(matrix.centre + lane)) * load(matrix.gain + lane)
        store(target + (lane - start), keep_first(x, matrix.inputs - lane, 0.0))
    if matrix.bits != FLOAT_BITS:
        rotate(target)


@kernel
def _encode_rows(worker: Worker, batch: Pass, matrix: Matrix, rows: int, source: Floats, activated: bool) -> None:
    """A task is some groups of every row, so that few rows are shared among threads too."""
    unit, groups, balanced = unit_of(matrix.bits), padded(matrix.inputs) // GROUP, scratch(worker, batch)
    stride = padded(2 * matrix.inputs if activated and batch.network.gated else matrix.inputs)
    span = max(1, ENCODED_TOGETHER // max(rows, 1))
    for task in share(worker, (groups + span - 1) // span):
        for group in range(task * span, min(groups, (task + 1) * span)):
            for row in range(rows):
                fetch(source + ((row + 4) * stride + group * GROUP), GROUP)
                _balance(batch, matrix, source + row * stride, group * GROUP, activated, balanced)
                target = batch.space.encoded + (group * rows + row) * group_words(unit)
                encode(balanced, GROUP, unit, INPUT_LENGTH, target)


@kernel
def linear(worker: Worker, batch: Pass, matrix: Matrix, rows: int, source: Floats, target: Floats, mode: int) -> None:
    """target[rows] = matrix(source[rows]), in the way that `mode` says.

    A task is a span of panels, which lie in one piece and are read front to back. A few rows cost only the time to
    read the packed bits, so their spans are long. Many rows cost their arithmetic, and short spans share that evenly.
    """
    _encode_rows(worker, batch, matrix, rows, source, mode == ACTIVATE_AND_ADD)
    bits, width, groups = matrix.bits, padded(matrix.outputs), padded(matrix.inputs) // GROUP
    panels, size, stride = width // LANES, packed_words(bits), group_words(unit_of(bits))
    span = max(1, min(panels // (2 * worker.threads), LONGEST_SPAN, ROW_BLOCK // max(rows, 1)))
    spans, block = (panels + span - 1) // span, scratch(worker, batch)
    sums = block + BLOCK_WORDS
    for task in share(worker, spans * ((rows + ROW_BLOCK - 1) // ROW_BLOCK)):
        start, first = task % spans * span, task // spans * ROW_BLOCK
        count = min(ROW_BLOCK, rows - first)
        for panel in range(start, min(start + span, panels)):
            fetch(matrix.bias + panel * LANES, LANES)
            clear(sums, count)
            for group in range(groups):
                packed = matrix.weights + (panel * groups + group) * size
                # Threads tend to take tasks in turn, which tells where this one will read after its last group.
                is_last = panel + 1 == start + span and group + 1 == groups
                skipped = (worker.threads - 1) * span * groups if is_last else 0
                inputs = batch.space.encoded + (group * rows + first) * stride
                multiply_packed(count, inputs, packed, bits, sums, block, packed + (1 + skipped) * size)
            bias = load(matrix.bias + panel * LANES)
            for row in range(count):
                out, y = target + ((first + row) * width + panel * LANES), load(sums + row * LANES) + bias
                store(out, y if mode == SET else load(out) + y)
