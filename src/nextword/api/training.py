"""`pretrain` and `finetune`. torch is imported only when one is called."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from nextword.api.extras import require
from nextword.api.keywords import Reading
from nextword.api.sources import Name, check_threads, open_source
from nextword.api.tokenizers import Files, as_paths, read_corpus
from nextword.checkpoint import Checkpoint
from nextword.checkpoint.files import as_path
from nextword.errors import NextwordError
from nextword.recipes import Recipe, Schedule
from nextword.text.columns import ColumnName, Task
from nextword.text.metrics import Evaluation
from nextword.train.order import Order, Parallel
from nextword.train.tuning_recipe import TuningRecipe, check_choices
lazy from nextword.text.corpus import distinct, is_run
lazy from nextword.train import finetuning, pretraining
lazy from nextword.train.folder import RunFolder
lazy from nextword.train.hardware import hardware
lazy from nextword.train.memory import shortage_explained


@dataclass(frozen=True)
class Pretrained:
    step: int
    val_loss: float  # of the model that was kept, in nats a token, over the whole validation part
    bits_per_byte: float  # the same loss in a unit that does not depend on the tokenizer
    best_step: int  # at which that model was saved


@dataclass(frozen=True, kw_only=True)
class Finetuned(Evaluation):
    """The metrics are those of the model that was kept, on the validation rows."""

    val_loss: float  # the task's own, without the language model's
    step: int
    best_step: int


def pretrain(
    files: Files,
    out: Name,
    *,
    preset: str | None = None,
    init: Name | None = None,
    tokenizer: Name | None = None,
    eval: Name | None = None,
    resume: bool = False,
    encoding: str | None = None,
    eval_every: int | None = None,
    micro_batch_size: int | None = None,
    mixed_precision: bool = True,
    parallel: Parallel = "ddp",
    device: str = "auto",
    threads: int | None = None,
    **recipe: Any,
) -> Pretrained:
    """Train a language model on text files, folders or JSON Lines, and write it to the folder `out`.

    Other keywords override the fields of the preset's `Recipe`: `steps` or `minutes`, `layers`, `learning_rate`, ...
    """
    _check_setup("pretrain", recipe, Recipe, threads)
    named = {"preset": preset, "init": init and os.fspath(init), "tokenizer": tokenizer and os.fspath(tokenizer)}
    order = Order(_given(named | recipe), resume, micro_batch_size, eval_every, parallel, time.monotonic())

    out, paths = as_path(out), as_paths(files) + ([] if eval is None else as_paths(eval))
    if out.is_dir() and not is_run(out) and out.resolve() in [path.resolve() for path in paths]:
        raise NextwordError(f"{out} is a folder of text to read. Name another for --out, such as {out / 'model'}.")
    corpus = read_corpus(files, encoding, exclude=out)
    held_out = None if eval is None else read_corpus(eval, encoding, exclude=out)
    corpus = distinct(corpus, held_out)

    remedy = "Lower --micro-batch-size or --context, or choose a smaller model."
    with hardware(device, threads, mixed_precision) as found, shortage_explained(remedy):
        return Pretrained(**pretraining.pretrain(corpus, held_out, order, RunFolder(out), found))


def finetune(
    model: Name,
    file: Name,
    *,
    task: Task,
    out: Name,
    text: ColumnName | Sequence[ColumnName] | None = None,
    label: ColumnName | None = None,
    choices: ColumnName | Sequence[ColumnName] | None = None,
    no_header: bool = False,
    encoding: str | None = None,
    eval: Name | None = None,
    preset: str | None = None,
    lora: bool = False,
    head_only: bool = False,
    resume: bool = False,
    revision: str | None = None,
    eval_every: int | None = None,
    micro_batch_size: int | None = None,
    mixed_precision: bool = True,
    parallel: Parallel = "ddp",
    device: str = "auto",
    threads: int | None = None,
    **recipe: Any,
) -> Finetuned:
    """Teach a model a task from a labelled file, and write the tuned model to the folder `out`.

    Other keywords set the fields of `TuningRecipe`: `epochs`, `lm_weight`, `learning_rate`, `patience`, ... Those that
    are not given follow from the size of the file and the model, or with `preset="gpt1"` are the paper's.
    """
    _check_setup("finetune", recipe, TuningRecipe, threads)
    named = {"task": task, "preset": preset, "lora": bool(lora) or None, "head_only": bool(head_only) or None}
    order = Order(_given(named | recipe), resume, micro_batch_size, eval_every, parallel, time.monotonic())
    if not resume:  # which brings choices of its own
        check_choices(order.choices)
    path = as_path(out)
    reading = Reading(text=text, label=label, choices=choices, no_header=no_header, encoding=encoding)
    examples = reading.read(file, task)
    if len(examples.labels) == 1:
        raise NextwordError(
            f"Every row of {examples.sheet.name} has the label {examples.labels[0]!r}. Add rows of another class, "
            "or name another column with --label."
        )
    others = None if eval is None else reading.read(eval, task, labels=examples.labels, remembered=examples.columns)
    if not isinstance(base := open_source(model, revision), Checkpoint):
        raise NextwordError(f"{model} is a table model, which has no weights to tune. Name a model such as gpt2.")

    folder = RunFolder(path, "finetune")
    remedy = "Lower --micro-batch-size, or choose --lora or a smaller model."
    with hardware(device, threads, mixed_precision) as found, shortage_explained(remedy):
        return Finetuned(**finetuning.finetune(base, examples, others, order, folder, found))


def _check_setup(command: str, settings: dict[str, Any], recipe: type[Schedule], threads: int | None) -> None:
    require("Training", "train")
    known = [field.name for field in fields(recipe)]
    if unknown := sorted(settings.keys() - known):
        raise NextwordError(f"{command} has no setting {unknown[0]!r}. A recipe has: {', '.join(known)}.")
    check_threads(threads)


def _given(choices: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in choices.items() if value is not None}
