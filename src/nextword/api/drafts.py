"""Drafts at a few bits a weight. A guess costs the bytes that it reads, and its errors never reach the text."""

import os

from nextword.api.sources import Name, Parts, checkpoint_parts, open_source
from nextword.checkpoint import Checkpoint
from nextword.decoding.speculative import SELF
from nextword.errors import NextwordError
from nextword.runtime import Engine
lazy from nextword.backends.cpu.backend import CpuBackend
lazy from nextword.backends.cpu.loading import load_backend


def narrow_draft(model: Parts, name: Name, threads: int | None) -> Parts | None:
    """The model itself, or a smaller one. None if the draft is to be loaded as the model was."""
    target = model.engine.backend
    if not (isinstance(model.source, Checkpoint) and isinstance(target, CpuBackend)):
        if name == SELF:
            raise NextwordError(
                "Only a transformer on the CPU can be its own draft. Name a smaller model, or use lookup."
            )
        return None
    source = model.source if name == SELF else open_source(name, None)
    if not isinstance(source, Checkpoint) or (name != SELF and source.spec.parameters >= model.source.spec.parameters):
        return None

    def load() -> Engine:
        draft = load_backend(source, "draft", threads)
        return Engine(draft, model.engine.cost * draft.network.weight_bytes / target.network.weight_bytes, on_cpu=True)

    return checkpoint_parts(os.fspath(name), source, load)
