"""Causal attention over a cache of slots."""

from nextword.backends.cpu.kernels.groups import decode, encode, group_words, padded, steps
from nextword.backends.cpu.kernels.integers import dot_each
from nextword.backends.cpu.kernels.language import LANES, inlined, kernel
from nextword.backends.cpu.kernels.team import scratch, share
from nextword.backends.cpu.kernels.tiles import BLOCK_WORDS, add_scaled, multiply
from nextword.backends.cpu.kernels.vectors import (
    SQUARE,
    as_ints,
    clear,
    exp,
    fetch,
    fma,
    keep_first,
    largest,
    load,
    maximum,
    splat,
    sqrt,
    store,
    total,
    transpose,
)
from nextword.backends.cpu.records import (
    FLOAT_BITS,
    GROUP,
    HEAD_LENGTH,
    SLOT_BLOCK,
    Floats,
    Ints,
    Network,
    Pass,
    Worker,
)

MASKED = -3e38


@inlined
def _head_words(net: Network) -> int:
    return padded(net.head_width) // GROUP * group_words(net.unit)


@inlined
def _entry(net: Network, layer: int, kv_head: int, slot: int) -> int:
    """Where a slot's encoded key starts in the cache. Its value follows."""
    block = (slot // SLOT_BLOCK * net.depth + layer) * net.kv_heads + kv_head
    return (block * SLOT_BLOCK + slot % SLOT_BLOCK) * 2 * _head_words(net)


@inlined
def _head(batch: Pass, row: int, head: int) -> Floats:
    """One of a row's query heads, then key heads, then value heads."""
    net = batch.network
    return batch.space.qkv + (row * padded((net.heads + 2 * net.kv_heads) * net.head_width) + head * net.head_width)


@inlined
def _encode_head(net: Network, source: Floats, target: Floats, stride: int) -> None:
    for start in range(0, net.head_width, GROUP):
        encode(source + start, net.head_width - start, net.unit, HEAD_LENGTH, target + start // GROUP * stride)


@kernel
def remember(worker: Worker, batch: Pass, layer: int) -> None:
    """Rotate each row's queries and keys by its position, and write its keys and values to its slot."""
    net = batch.network
    half, stride = net.head_width // 2, group_words(net.unit)
    for block in share(worker, batch.blocks):
        for row in range(batch.block_starts[block], batch.block_starts[block + 1]):
            cos = batch.rotations + row * net.head_width
            sin = cos + half
            for head in range(net.heads + net.kv_heads if net.rotary else 0):
                x = _head(batch, row, head)
                for i in range(half):
                    x[i], x[half + i] = x[i] * cos[i] - x[half + i] * sin[i], x[half + i] * cos[i] + x[i] * sin[i]
            slot = batch.tables[batch.table_starts[row] + batch.positions[row]]
            for head in range(net.kv_heads):
                key = batch.space.cache + _entry(net, layer, head, slot)
                _encode_head(net, _head(batch, row, net.heads + head), key, stride)
                _encode_head(net, _head(batch, row, net.heads + net.kv_heads + head), key + _head_words(net), stride)


@kernel
def _score(
    count: int, keys: int, unit: int, queries: Floats, cache: Floats, entries: Ints, block: Floats, out: Floats
) -> None:
    """Add each query's products with one group of up to LANES keys.

    The keys are turned into a block, with one in each lane. A lone query is not worth that, and sums of integers are
    the same in any order.
    """
    alone, scales = count == 1 and unit != FLOAT_BITS, block + steps(unit) * LANES
    for lane in range(0 if unit == FLOAT_BITS else keys):
        scales[lane] = cache[entries[lane] + steps(unit)]
    for lane in range(0, keys, SQUARE):
        if alone:
            dot_each(cache, entries + lane, queries, block + lane)
        for step in range(0, 0 if alone else steps(unit), SQUARE):
            transpose(cache + step, entries + lane, block + (step * LANES + lane))
    if alone:
        add_scaled(load(block), load(scales), queries[steps(unit)], out)
    else:
        multiply(count, unit, queries, block, out, block, 0)


@inlined
def _weigh(scores: Floats, stride: int, visible: int, scale: float, peak: Floats, weights: Floats) -> float:
    """Turn one query's GROUP scores into exp(score - peak). Return the factor by which earlier weights shrink."""
    best = splat(peak[0])
    for lane in range(0, GROUP, LANES):
        store(weights + lane, keep_first(load(scores + lane // LANES * stride) * scale, visible - lane, MASKED))
        best = maximum(best, load(weights + lane))
    previous, peak[0] = peak[0], largest(best)
    for lane in range(0, GROUP, LANES):
        store(weights + lane, exp(load(weights + lane) - peak[0]))
    return 1.0 if previous == peak[0] else largest(exp(previous - peak[0]))


@inlined
def _mix(
    count: int,
    keys: int,
    unit: int,
    weights: Floats,
    values: Floats,
    entries: Ints,
    lane: int,
    block: Floats,
    out: Floats,
    ahead: Floats,
    ahead_words: int,
) -> None:
    """Add LANES dimensions of the weighted values to each query's sums. Both ways make the same sums in one order.

    Meanwhile `ahead_words` of the same slots are fetched at `ahead`.
    """
    if count == 1:
        sums = splat(0.0)
        for key in range(keys):
            fetch(ahead + entries[key], ahead_words)
            sums = fma(decode(values + entries[key], lane, unit), weights[key], sums)
        store(out, load(out) + sums)
    else:
        for key in range(GROUP):
            fetch(ahead + entries[key], ahead_words)
            store(block + key * LANES, decode(values + entries[key], lane, unit))
        multiply(count, FLOAT_BITS, weights, block, out, block, 0)


@kernel
def _attend_block(worker: Worker, batch: Pass, layer: int, kv_head: int, first: int, rows: int) -> None:
    """Attend from `rows` rows of one sequence, with all the query heads that share `kv_head`.

    Keys come GROUP at a time, counted from position 0, into a running softmax (Milakov and Gimelshein 2018). A masked
    key adds exactly zero, so a row's result does not depend on the rows beside it.
    """
    net, table, block = batch.network, batch.tables + batch.table_starts[first], scratch(worker, batch)
    cache = batch.space.cache + _entry(net, layer, kv_head, 0)
    slot_words, block_words = _entry(net, 0, 0, 1), _entry(net, 0, 0, SLOT_BLOCK)
    next_head = cache + _entry(net, 0, worker.threads, 0)  # the one that this thread is likely to take
    unit, width, sharing = net.unit, padded(net.head_width), net.heads // net.kv_heads
    count, words, last = rows * sharing, group_words(unit), batch.positions[first] + rows - 1
    stride = count * LANES
    entries = as_ints(block + BLOCK_WORDS)  # [GROUP]
    scores = block + (BLOCK_WORDS + 2 * GROUP)  # [GROUP / LANES, count, LANES]
    weights = scores + count * GROUP  # [count, GROUP]
    mixed = weights + count * GROUP  # [width / LANES, count, LANES]
    masses = mixed + count * width  # [count, LANES]
    queries = masses + stride  # [width / GROUP, count, words]
    peaks = queries + count * width  # [count]

    clear(mixed, count * (width // LANES + 1))
    for query in range(count):
        source = _head(batch, first + query // sharing, kv_head * sharing + query % sharing)
        _encode_head(net, source, queries + query * words, count * words)
        peaks[query] = MASKED

    for start in range(0, last + 1, GROUP):
        keys = min(GROUP, last + 1 - start)
        for key in range(GROUP):
            slot = table[min(start + key, last)]
            entries[key] = slot // SLOT_BLOCK * block_words + slot % SLOT_BLOCK * slot_words
        clear(scores, count * GROUP // LANES)
        for lane in range(0, keys, LANES):
            for group in range(width // GROUP):
                own, out = queries + group * count * words, scores + lane * count
                _score(count, min(LANES, keys - lane), unit, own, cache + group * words, entries + lane, block, out)

        for query in range(count if start < batch.watched else 0):
            head = ((first + query // sharing) * net.depth + layer) * net.heads + kv_head * sharing + query % sharing
            for lane in range(0, GROUP, LANES):
                store(
                    batch.products + (head * batch.watched + start + lane), load(scores + lane * count + query * LANES)
                )

        for query in range(count):
            visible, own = batch.positions[first + query // sharing] + 1 - start, weights + query * GROUP
            shrink = _weigh(scores + query * LANES, stride, visible, 1 / sqrt(net.head_width), peaks + query, own)
            if shrink != 1.0:
                for panel in range(width // LANES + 1):  # `masses` lies just after `mixed`
                    sums = mixed + (panel * stride + query * LANES)
                    store(sums, load(sums) * shrink)
            for lane in range(0, GROUP, LANES):
                store(masses + query * LANES, load(masses + query * LANES) + load(own + lane))

        for lane in range(0, width, LANES):
            values = cache + (_head_words(net) + lane // GROUP * words)
            out, portion = mixed + lane * count, slot_words * LANES // width + 1
            ahead = next_head + lane // LANES * portion
            _mix(count, keys, unit, weights, values, entries, lane % GROUP, block, out, ahead, portion)

    for query in range(count):
        mass, head = total(load(masses + query * LANES)), kv_head * sharing + query % sharing
        for lane in range(0, width, LANES):
            store(block + lane % GROUP, load(mixed + (lane * count + query * LANES)) * (1 / mass))
            row = batch.space.mixed + (first + query // sharing) * padded(net.heads * net.head_width)
            for i in range(min(LANES, net.head_width - lane)):  # lane by lane: the next head may be another thread's
                row[head * net.head_width + lane + i] = block[lane % GROUP + i]


@kernel
def attend(worker: Worker, batch: Pass, layer: int) -> None:
    """Single rows are bundled, since their keys lie side by side, and beams or guesses have most in common."""
    kv_heads = batch.network.kv_heads
    bundle = max(1, batch.blocks * kv_heads // (4 * worker.threads)) if batch.blocks == batch.rows else 1
    for task in share(worker, (batch.blocks + bundle - 1) // bundle * kv_heads):
        end = batch.blocks - task // kv_heads * bundle  # later rows see more keys, so they start first
        for block in range(max(0, end - bundle), end):
            first = batch.block_starts[block]
            _attend_block(worker, batch, layer, task % kv_heads, first, batch.block_starts[block + 1] - first)
