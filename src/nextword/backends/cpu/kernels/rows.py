"""The steps that work on each row alone: norms, activations and the softmax's normalizer."""

import math

from nextword.backends.cpu.kernels.groups import padded
from nextword.backends.cpu.kernels.language import LANES, Vec, inlined, kernel
from nextword.backends.cpu.kernels.team import share
from nextword.backends.cpu.kernels.vectors import (
    exp,
    fma,
    keep_first,
    largest,
    load,
    log,
    maximum,
    splat,
    sqrt,
    store,
    total,
)
from nextword.backends.cpu.records import ACTIVATIONS, Floats, Network, Norm, Worker

GELU, RELU = ACTIVATIONS.index("gelu_tanh"), ACTIVATIONS.index("relu")
GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
TOGETHER = 8  # rows in a task


@kernel
def normalize(worker: Worker, net: Network, norm: Norm, rows: int, source: Floats, target: Floats) -> None:
    width = padded(net.width)
    for task in share(worker, (rows + TOGETHER - 1) // TOGETHER):
        for row in range(task * TOGETHER, min(rows, (task + 1) * TOGETHER)):
            x, sums, squares = source + row * width, splat(0.0), splat(0.0)
            for lane in range(0, 0 if net.rms_norm else width, LANES):
                sums = sums + keep_first(load(x + lane), net.width - lane, 0.0)
            mean = total(sums) / net.width
            for lane in range(0, width, LANES):
                centred = keep_first(load(x + lane) - mean, net.width - lane, 0.0)
                squares = fma(centred, centred, squares)
            scale = 1 / sqrt(total(squares) / net.width + net.norm_epsilon)
            for lane in range(0, width, LANES):
                y = fma((load(x + lane) - mean) * scale, load(norm.weight + lane), load(norm.bias + lane))
                store(target + (row * width + lane), y)


@inlined
def activation(net: Network, source: Floats, width: int) -> Vec:
    """LANES outputs of the activation. What a gate lets through lies `width` further on."""
    x = load(source)
    if net.activation == RELU:
        y = maximum(x, 0.0)
    else:  # SiLU is x sigmoid(x). GELU's tanh form has the same shape, since (1 + tanh(z)) / 2 = sigmoid(2z).
        z = x * fma(x * x, -GELU_SLOPE * 0.044715, -GELU_SLOPE) if net.activation == GELU else 0.0 - x
        y = x / (1.0 + exp(z))
    return y * load(source + width) if net.gated else y


@kernel
def finish_logits(worker: Worker, net: Network, rows: int, hidden: Floats, logits: Floats, terms: Floats) -> None:
    """Add the product with the head's mean row, and find each row's log-sum-exp."""
    width = net.head.outputs
    for row in share(worker, rows):
        x, products, best, mass = logits + row * padded(width), splat(0.0), splat(-math.inf), splat(0.0)
        for lane in range(0, net.width, LANES):
            state = keep_first(load(hidden + (row * padded(net.width) + lane)), net.width - lane, 0.0)
            products = fma(state, load(net.mean_row + lane), products)
        common = total(products)
        for lane in range(0, width, LANES):
            best = maximum(best, keep_first(load(x + lane), width - lane, best))
        peak = largest(best) + common
        for lane in range(0, width, LANES):
            store(x + lane, load(x + lane) + common)
            mass = mass + keep_first(exp(load(x + lane) - peak), width - lane, 0.0)
        terms[2 * row], terms[2 * row + 1] = peak, log(total(mass))
