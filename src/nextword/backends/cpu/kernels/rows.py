"""The steps that work on each row alone: norms and activations."""

import math

from nextword.backends.cpu.kernels.groups import padded
from nextword.backends.cpu.kernels.language import LANES, Vec, inlined
from nextword.backends.cpu.kernels.vectors import exp, fma, keep_first, load, maximum, splat, sqrt, store, total
from nextword.backends.cpu.records import ACTIVATIONS, Floats, Network, Norm

GELU, RELU = ACTIVATIONS.index("gelu_tanh"), ACTIVATIONS.index("relu")
GELU_SLOPE = 2 * math.sqrt(2 / math.pi)


@inlined
def normalize(net: Network, norm: Norm, x: Floats, target: Floats) -> None:
    width, sums, squares = padded(net.width), splat(0.0), splat(0.0)
    for lane in range(0, 0 if net.rms_norm else width, LANES):
        sums = sums + keep_first(load(x + lane), net.width - lane, 0.0)
    mean = total(sums) / net.width
    for lane in range(0, width, LANES):
        centred = keep_first(load(x + lane) - mean, net.width - lane, 0.0)
        squares = fma(centred, centred, squares)
    scale = 1 / sqrt(total(squares) / net.width + net.norm_epsilon)
    for lane in range(0, width, LANES):
        store(target + lane, fma((load(x + lane) - mean) * scale, load(norm.weight + lane), load(norm.bias + lane)))


@inlined
def activation(net: Network, x: Vec) -> Vec:
    if net.activation == RELU:
        return maximum(x, 0.0)
    # SiLU is x sigmoid(x). GELU's tanh form has the same shape, since (1 + tanh(z)) / 2 = sigmoid(2z).
    z = x * fma(x * x, -GELU_SLOPE * 0.044715, -GELU_SLOPE) if net.activation == GELU else 0.0 - x
    return x / (1.0 + exp(z))
