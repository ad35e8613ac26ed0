"""Causal attention over a cache of slots."""

from nextword.backends.cpu.kernels.groups import encode, group_words, padded, steps
from nextword.backends.cpu.kernels.integers import dot_each
from nextword.backends.cpu.kernels.language import LANES, Builder, inlined, kernel, primitive
from nextword.backends.cpu.kernels.team import scratch, share
from nextword.backends.cpu.kernels.tiles import BLOCK_WORDS, add_scaled, multiply
from nextword.backends.cpu.kernels.vectors import (
    LINE_WORDS,
    SQUARE,
    as_ints,
    clear,
    exp,
    fetch,
    keep_first,
    largest,
    load,
    load_pairs,
    maximum,
    splat,
    sqrt,
    store,
    total,
    touch,
    transpose,
)
from nextword.backends.cpu.records import (
    ATTENTION_LENGTH,
    BLOCK_FIELDS,
    FLOAT_BITS,
    GROUP,
    HEAD_LENGTH,
    SLOT_BLOCK,
    Block,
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
    """Where a slot's entry starts in the cache: for each group of the head, the key's and then the value's."""
    block = (slot // SLOT_BLOCK * net.depth + layer) * net.kv_heads + kv_head
    return (block * SLOT_BLOCK + slot % SLOT_BLOCK) * 2 * _head_words(net)


@inlined
def _offset(slot: int, slot_words: int, block_words: int) -> int:
    """From the entry of slot 0 to that of `slot`."""
    return slot // SLOT_BLOCK * block_words + slot % SLOT_BLOCK * slot_words


@inlined
def _head(batch: Pass, row: int, head: int) -> Floats:
    """One of a row's query heads, then key heads, then value heads."""
    net = batch.network
    return batch.space.qkv + (row * padded((net.heads + 2 * net.kv_heads) * net.head_width) + head * net.head_width)


@primitive
def _as_block(builder: Builder, fields: Ints) -> Block:
    return fields


@inlined
def _block(batch: Pass, index: int) -> Block:
    return _as_block(batch.blocks + index * BLOCK_FIELDS)


@inlined
def _encode_heads(net: Network, count: int, source: Floats, stride: int, target: Floats, group_stride: int) -> None:
    for start in range(0, net.head_width, GROUP):
        encoded = target + start // GROUP * group_stride
        encode(count, source + start, stride, net.head_width - start, net.unit, HEAD_LENGTH, encoded)


@kernel
def remember(worker: Worker, batch: Pass, layer: int) -> None:
    """Rotate each row's queries and keys by its position, and write its keys and values to its slot."""
    net = batch.network
    half, words = net.head_width // 2, group_words(net.unit)
    for index in share(worker, batch.block_count):
        block = _block(batch, index)
        for row in range(block.first, block.first + block.rows):
            cos = batch.rotations + row * net.head_width
            sin = cos + half
            for head in range(net.heads + net.kv_heads if net.rotary else 0):
                x = _head(batch, row, head)
                for i in range(half):
                    x[i], x[half + i] = x[i] * cos[i] - x[half + i] * sin[i], x[half + i] * cos[i] + x[i] * sin[i]
            slot = batch.tables[block.table + block.position + row - block.first]
            for head in range(net.kv_heads):
                key, entry = _head(batch, row, net.heads + head), batch.space.cache + _entry(net, layer, head, slot)
                _encode_heads(net, 2, key, net.kv_heads * net.head_width, entry, 2 * words)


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
def _weigh(count: int, sharing: int, visible: int, scale: float, scores: Floats, peaks: Floats, out: Floats) -> None:
    """Turn GROUP scores of each query into exp(score - peak). The first row sees `visible` keys, and each one more.

    `peaks` is [2, count]: the highest scores so far, and what they were before these.
    """
    for query in range(count):
        best = splat(peaks[query])
        for lane in range(0, GROUP, LANES):
            x = load(scores + (lane * count + query * LANES)) * scale
            store(out + (query * GROUP + lane), keep_first(x, visible - lane, MASKED))
            best = maximum(best, load(out + (query * GROUP + lane)))
        peaks[query], peaks[count + query] = largest(best), peaks[query]
        visible += sharing == 1 or (query + 1) % sharing == 0
    for query in range(count):
        for lane in range(query * GROUP, (query + 1) * GROUP, LANES):
            store(out + lane, exp(load(out + lane) - peaks[query]))


@inlined
def _encode_weights(
    count: int, keys: int, unit: int, weights: Floats, values: Floats, entries: Ints, work: Floats, target: Floats
) -> None:
    """A value's scale goes into its weight, so that the values' integers can be summed as they are."""
    scales = work + count * GROUP
    for key in range(keys):
        scales[key] = 1.0 if unit == FLOAT_BITS else values[entries[key] + steps(unit)]
    for lane in range(0, count * GROUP, LANES):
        store(work + lane, load(weights + lane) * load(scales + lane % GROUP))
    encode(count, work, GROUP, keys, unit, ATTENTION_LENGTH, target)


@inlined
def _gather_values(keys: int, unit: int, values: Floats, entries: Ints, lane: int, block: Floats) -> None:
    """LANES dimensions of the values, as a block."""
    for key in range(0, GROUP if unit == FLOAT_BITS else keys, 2):  # a stale integer does no harm at no weight
        first, second = values + entries[key], values + entries[key + 1]
        if unit == FLOAT_BITS:
            store(block + key * LANES, load(first + lane))
            store(block + (key + 1) * LANES, load(second + lane))
        else:
            store(block + key // 2 * LANES, load_pairs(first + lane // 2, second + lane // 2))
    if unit != FLOAT_BITS:
        store(block + steps(unit) * LANES, 1.0)


@kernel
def _attend_block(worker: Worker, batch: Pass, layer: int, kv_head: int, rows: Block) -> None:
    """Attend from some rows of one sequence, with all the query heads that share `kv_head`.

    Keys come GROUP at a time, counted from position 0, into a running softmax (Milakov and Gimelshein 2018). A masked
    key adds exactly zero, so a row's result does not depend on the rows beside it.
    """
    net, table, block = batch.network, batch.tables + rows.table, scratch(worker, batch)
    cache = batch.space.cache + _entry(net, layer, kv_head, 0)
    slot_words, block_words = _entry(net, 0, 0, 1), _entry(net, 0, 0, SLOT_BLOCK)
    unit, width, sharing = net.unit, padded(net.head_width), net.heads // net.kv_heads
    count, words, last = rows.rows * sharing, group_words(unit), rows.position + rows.rows - 1
    stride = count * LANES
    entries = as_ints(block + BLOCK_WORDS)  # [GROUP]
    scores = block + (BLOCK_WORDS + 2 * GROUP)  # [GROUP / LANES, count, LANES], and a spare group
    weights = scores + (count + 1) * GROUP  # [count, GROUP]
    encoded = weights + count * GROUP  # [count, words]
    mixed = encoded + count * GROUP  # [width / LANES, count, LANES]
    masses = mixed + count * width  # [count, LANES]
    queries = masses + stride  # [width / GROUP, count, words]
    peaks = queries + count * width  # [2, count]

    clear(mixed, count * (width // LANES + 1))
    for row in range(rows.rows):
        source = _head(batch, rows.first + row, kv_head * sharing)
        fetch(_head(batch, rows.first + row + 4, kv_head * sharing), sharing * net.head_width)
        _encode_heads(net, sharing, source, net.head_width, queries + row * sharing * words, count * words)
    for query in range(count):
        peaks[query] = MASKED

    for start in range(0, last + 1, GROUP):
        keys = min(GROUP, last + 1 - start)
        for key in range(GROUP):
            entries[key] = _offset(table[min(start + key, last)], slot_words, block_words)
        if net.reach[0]:  # the next keys, and at first these too
            for position in range(start + GROUP if start else 0, min(start + 2 * GROUP, last + 1)):
                fetch(cache + _offset(table[position], slot_words, block_words), slot_words)
        else:
            for key in range(keys):
                for word in range(0, slot_words, LINE_WORDS):
                    touch(cache + (entries[key] + word))
        clear(scores, count * GROUP // LANES)
        for lane in range(0, keys, LANES):
            for group in range(width // GROUP):
                own, out, among = queries + group * count * words, scores + lane * count, cache + 2 * group * words
                _score(count, min(LANES, keys - lane), unit, own, among, entries + lane, block, out)

        for query in range(count if start < batch.watched else 0):
            row, head = rows.first + query // sharing, kv_head * sharing + query % sharing
            products = batch.products + (((row * net.depth + layer) * net.heads + head) * batch.watched + start)
            for lane in range(0, GROUP, LANES):
                store(products + lane, load(scores + (lane * count + query * LANES)))

        _weigh(count, sharing, rows.position + 1 - start, 1 / sqrt(net.head_width), scores, peaks, weights)
        for query in range(count):
            if start and peaks[count + query] != peaks[query]:
                shrink = exp(peaks[count + query] - peaks[query])
                for panel in range(width // LANES + 1):  # `masses` lies just after `mixed`
                    sums = mixed + (panel * stride + query * LANES)
                    store(sums, load(sums) * shrink)
            for lane in range(0, GROUP, LANES):
                store(masses + query * LANES, load(masses + query * LANES) + load(weights + (query * GROUP + lane)))

        for lane in range(0, width, LANES):
            values = cache + (lane // GROUP * 2 + 1) * words
            if lane % GROUP == 0:
                _encode_weights(count, keys, unit, weights, values, entries, scores, encoded)
            _gather_values(keys, unit, values, entries, lane % GROUP, block)
            multiply(count, unit, encoded, block, mixed + lane * count, block, 0)

    for query in range(count):
        row, head = rows.first + query // sharing, kv_head * sharing + query % sharing
        out = batch.space.mixed + (row * padded(net.heads * net.head_width) + head * net.head_width)
        inverse = 1 / total(load(masses + query * LANES))
        for lane in range(0, net.head_width, LANES):
            is_whole = lane + LANES <= net.head_width
            store(out + lane if is_whole else block, load(mixed + (lane * count + query * LANES)) * inverse)
            for i in range(lane, 0 if is_whole else net.head_width):  # the next head may be another thread's
                out[i] = block[i - lane]


@kernel
def attend(worker: Worker, batch: Pass, layer: int) -> None:
    """Single rows are bundled, since their keys lie side by side, and beams or guesses have most in common."""
    kv_heads, blocks = batch.network.kv_heads, batch.block_count
    bundle = max(1, blocks * kv_heads // (4 * worker.threads)) if blocks == batch.rows else 1
    for task in share(worker, (blocks + bundle - 1) // bundle * kv_heads):
        end = blocks - task // kv_heads * bundle  # later rows see more keys, so they start first
        for index in range(max(0, end - bundle), end):
            if _block(batch, index).has_outputs or layer + 1 < batch.network.depth:
                _attend_block(worker, batch, layer, task % kv_heads, _block(batch, index))
