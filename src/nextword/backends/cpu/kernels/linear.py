"""Matrix products over packed weights."""

from nextword.backends.cpu.kernels.groups import group_words, padded, unit_of
from nextword.backends.cpu.kernels.inputs import encode_inputs
from nextword.backends.cpu.kernels.language import LANES, inlined, kernel
from nextword.backends.cpu.kernels.rows import activation
from nextword.backends.cpu.kernels.team import scratch, share
from nextword.backends.cpu.kernels.tiles import BLOCK_WORDS, multiply_panel, packed_words
from nextword.backends.cpu.kernels.vectors import clear, fetch, load, store
from nextword.backends.cpu.records import GROUP, ROW_BLOCK, Floats, Matrix, Pass, Worker

LONGEST_SPAN = 16  # strips in a task
# What becomes of a product: it is written, it is added, or it is activated and encoded for the next matrix.
SET, ADD, ACTIVATE = range(3)


@inlined
def _activate(batch: Pass, bias: Floats, panel: int, rows: int, sums: Floats, inputs: Floats) -> None:
    """Fill a panel's columns of [rows, GROUP] `inputs`. The group after a gate's holds what it lets through."""
    is_gate = not batch.network.gated or panel * LANES // GROUP % 2 == 0
    for row in range(rows):
        x, out = load(sums + row * LANES) + load(bias), inputs + (row * GROUP + panel * LANES % GROUP)
        store(out, activation(batch.network, x) if is_gate else load(out) * x)


@kernel
def linear(
    worker: Worker, batch: Pass, matrix: Matrix, rows: int, source: Floats, target: Floats, mode: int, reader: Matrix
) -> None:
    """target[rows] = matrix(source[rows]), as `mode` says. `source` is encoded, and only ACTIVATE uses `reader`.

    A strip is a panel, or those that make a group of `reader`'s inputs. A task is a span of strips, which lie in one
    piece and are read front to back. A few rows cost only the time to read the packed bits, so their spans are long.
    Many rows cost their arithmetic, and short spans share that evenly.
    """
    bits, width, groups = matrix.bits, padded(matrix.outputs), padded(matrix.inputs) // GROUP
    panels, size, words = width // LANES, groups * packed_words(bits), group_words(unit_of(bits))
    strip = GROUP // LANES * (1 + batch.network.gated) if mode == ACTIVATE else 1
    span = strip * max(1, min(panels // (2 * worker.threads * strip), LONGEST_SPAN, ROW_BLOCK // max(rows, 1)))
    spans, block = (panels + span - 1) // span, scratch(worker, batch)
    sums, reach = block + BLOCK_WORDS, batch.network.reach[0]
    inputs = sums + ROW_BLOCK * LANES
    for task in share(worker, spans * ((rows + ROW_BLOCK - 1) // ROW_BLOCK)):
        start, first = task % spans * span, task // spans * ROW_BLOCK
        count = min(ROW_BLOCK, rows - first)
        for panel in range(start, min(start + span, panels)):
            bias, out = matrix.bias + panel * LANES, target + (first * width + panel * LANES)
            fetch(bias, LANES)
            if mode == ACTIVATE:
                fetch(reader.centre + (panel // strip * GROUP + panel * LANES % GROUP), LANES)
                fetch(reader.gain + (panel // strip * GROUP + panel * LANES % GROUP), LANES)
            clear(sums, count)
            # Threads tend to take tasks in turn, which tells where this one will read after its last panel.
            following = panel + 1 + ((worker.threads - 1) * span if panel + 1 == start + span else 0)
            packed, then = matrix.weights + panel * size, matrix.weights + following * size
            multiply_panel(count, groups, source + first * words, rows * words, packed, bits, sums, block, then, reach)
            if mode != ACTIVATE:
                for row in range(count):
                    y = load(sums + row * LANES) + load(bias)
                    store(out + row * width, y if mode == SET else load(out + row * width) + y)
                continue
            _activate(batch, bias, panel, count, sums, inputs)
            if (panel + 1) % strip == 0:
                encoded = target + (panel // strip * rows + first) * group_words(unit_of(reader.bits))
                encode_inputs(batch, reader, panel // strip, count, inputs, encoded)
