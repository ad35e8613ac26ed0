"""The same weights in each peer's format, and the models that are made to be timed. Each is written once, and kept."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs

import nextword
from benchmarks.worker import Worker
from nextword.checkpoint import open_checkpoint
from nextword.checkpoint.writing import write_config, write_weights
from nextword.progress import working
from nextword.text.columns import Columns
from nextword.text.tasks import TASK_TOKENS, Tuning, write_tuning

TINY_STEPS = 300


def folder(model: str) -> Path:
    checkpoint = open_checkpoint(model)
    checkpoint.weights()
    return checkpoint.tokenizer_folder()


def gguf(model: str, dtype: str) -> str:
    return _derived(model, f"{dtype}.gguf", partial(nextword.export, dtype=dtype))


def ctranslate2(model: str) -> str:
    """In fp32. CTranslate2 quantises as it loads."""
    return _derived(model, f"ctranslate2-{version('ctranslate2')}", _write_ctranslate2)


def untrained(model: str) -> str:
    """The model's shape with random weights: a draft that costs as much and predicts nothing."""
    return _derived(model, "untrained", _write_untrained)


def classifier(model: str) -> str:
    """The model with a random head of two classes, since training changes no size."""
    return _derived(model, "classifier", _write_classifier)


def tiny(book: Path) -> str:
    """The `tiny` preset, briefly trained on the book."""
    return _kept(f"tiny-{book.stem}-{TINY_STEPS}", partial(nextword.pretrain, book, preset="tiny", steps=TINY_STEPS))


def _write_ctranslate2(model: str, path: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(folder(model))).convert(str(path), quantization="float32")


def _write_untrained(model: str, path: Path) -> None:
    import transformers

    transformers.set_seed(0)
    config = transformers.AutoConfig.from_pretrained(folder(model))
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(path)
    shutil.copy(folder(model) / "tokenizer.json", path)


def _write_classifier(model: str, path: Path) -> None:
    base, random = open_checkpoint(model), np.random.default_rng(0)
    weights, words = base.weights(), base.spec.vocabulary
    tensors = {name: weights.tensor(name) for name in base.spec.shapes()}

    def noise(rows: int) -> np.ndarray:
        return random.normal(0, 0.02, (rows, base.spec.width)).astype(np.float32)

    for name in sorted(tensors.keys() & {"tokens.weight", "head.weight"}):
        tensors[name] = np.concatenate([tensors[name], tensors[name].mean(axis=0) + noise(TASK_TOKENS)])
    spec = replace(base.spec, vocabulary=words + TASK_TOKENS)
    path.mkdir()
    write_weights(path, spec, tensors, {"weight": noise(2), "bias": np.zeros(2, np.float32)})
    write_config(path, spec, base.start_token, base.stop_tokens)
    write_tuning(path, Tuning("classify", ("0", "1"), Columns(("text",), "label", ()), words, words + 1, words + 2))
    shutil.copy(folder(model) / "tokenizer.json", path)


def _derived(model: str, kind: str, write: Callable[[str, Path], object]) -> str:
    fingerprint = open_checkpoint(model).weights().fingerprint
    return _kept(f"{Path(model).name}-{fingerprint[:12]}-{kind}", partial(write, model))


def _kept(name: str, write: Callable[[Path], object]) -> str:
    """Writing may import torch, which must stay out of the processes that are timed."""
    cache = platformdirs.user_cache_path("nextword-benchmarks", appauthor=False, ensure_exists=True)
    if not (cache / name).exists():
        with working(f"Writing {cache / name}"), tempfile.TemporaryDirectory(dir=cache) as scratch, Worker() as worker:
            worker.run(write, Path(scratch, name))
            Path(scratch, name).rename(cache / name)
    return str(cache / name)
