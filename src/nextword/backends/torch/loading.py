"""From a checkpoint's weights to a running backend, in fp16 if that keeps the precision's promise."""

import torch
from torch import nn

from nextword.backends import PROMISES, Precision
from nextword.backends.torch.backend import TorchBackend, enough_memory
from nextword.backends.trial import sample_trial
from nextword.checkpoint import Weights
from nextword.nn.transformer import Transformer
from nextword.nn.weights import grown_model

SEQUENCES, LENGTH = 8, 32
MARGIN = 0.25  # of the promise: the trial is short, and on the model's own text


def load_backend(weights: Weights, precision: Precision, device: torch.device) -> TorchBackend:
    with enough_memory(device):
        model = placed(weights, device)
        if PROMISES[precision] == 0:
            return TorchBackend(model)
        trial = sample_trial(TorchBackend(model), SEQUENCES, LENGTH)
        if trial.divergence(TorchBackend(halved(model))) > MARGIN * PROMISES[precision]:
            del model
            model = placed(weights, device)
        return TorchBackend(model)


def placed(weights: Weights, device: torch.device) -> Transformer:
    return grown_model(weights, weights.spec.vocabulary, 0.0, device).eval().requires_grad_(False)


def halved(model: Transformer) -> Transformer:
    """Round the blocks' matrices to fp16, in place. Not the head: fp16 holds GPT-2's logits only to within 0.03."""
    for module in model.blocks.modules():
        if isinstance(module, nn.Linear):
            module.half()
    return model
