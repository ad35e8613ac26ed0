"""Fine-tuning, from labelled rows to a model: choose what learns, encode the rows, and run the loop."""

import hashlib
import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nextword.checkpoint import Checkpoint, Weights
from nextword.checkpoint.writing import write_config, write_weights
from nextword.errors import NextwordError
from nextword.nn.adapters import SomeRows, add_lora, merged
from nextword.nn.transformer import Transformer
from nextword.nn.tuned import Head, Tuned, plain_head
from nextword.nn.weights import grown_model, spec_arrays
from nextword.spec import ModelSpec
from nextword.text import Tokenizer, load_tokenizer
from nextword.text.examples import Example, Examples
from nextword.text.tasks import TASK_TOKENS, TUNING_FILE, Tuning, read_tuning, write_tuning
from nextword.train.folder import RunFolder
from nextword.train.hardware import Hardware
from nextword.train.learner import Learner, fitting_tokens
from nextword.train.loop import EVALUATIONS, Validation, train
from nextword.train.order import Order
from nextword.train.reporting import Reporter
from nextword.train.saving import Keeper
from nextword.train.splitting import held_out_size, split, text_key
from nextword.train.tasks import Labelled, Row
from nextword.train.tuning_recipe import TuningRecipe, check_choices, settled_recipe
from nextword.train.vocabulary import check_known, model_vocabulary

STANDARDIZING_ROWS = 64
CHECKED_ROWS = 1000  # for text that the tokenizer does not know
READING_ROWS = 256  # that a frozen transformer reads between two reports of progress
EVALUATING_SHARE = 0.05  # of the time spent on training, beyond one evaluation an epoch


def finetune(
    base: Checkpoint, examples: Examples, others: Examples | None, order: Order, folder: RunFolder, hardware: Hardware
) -> dict[str, Any]:
    """Validate on `others`, or else on a part of `examples`. The order's choices are those of `settled_recipe`."""
    weights = base.weights()
    sources = {"rows": [each and _digest(each.rows) for each in (examples, others)], "weights": _sample(weights)}
    earlier = folder.earlier_run(order, sources, base.source.folder)
    choices = earlier["choices"] if earlier else order.choices
    check_choices(choices)
    reporter = Reporter(folder.metrics, hardware.is_leader)
    rows, held_out = _parts(examples, others, reporter)
    recipe = settled_recipe(choices, len(rows), base.spec.width)
    hardware.check_room(base.spec.parameters, order.parallel, frozen=recipe.lora or recipe.head_only)

    with tempfile.TemporaryDirectory() as files:  # the folder is touched only once all is known to be in order
        spec, tokenizer, tuning = _prepare(base, replace(examples, rows=rows), Path(files))
        encode = partial(_encoded, tuning, tokenizer, spec, reporter)
        parts = encode(rows, "training"), encode(held_out, "validation")
        some = parts[0][:: math.ceil(len(rows) / CHECKED_ROWS)]
        check_known(tokenizer, [token for row in some for token in row.sequences[0][1:-1]], examples.sheet.name)
        objective = Labelled(tuning, *parts, recipe.batch_size, recipe.lm_weight, recipe.seed)
        torch.manual_seed(recipe.seed)
        model = _model(grown_model(weights, spec.vocabulary, recipe.dropout), objective, recipe)
        learner = _learner(model, objective, recipe, order, hardware)
        run = {"choices": choices, "sources": sources, "held_out_lines": [row.line for row in held_out if not others]}

        with folder.opened(learner, run, Path(files)) as state:
            learning = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
            if not state.has_finished(recipe):
                reporter.say(
                    f"Tuning {learning:,} parameters of {base.name} on {len(rows):,} rows, and validating on "
                    f"{len(held_out):,}: {recipe.length} of {recipe.batch_size} rows, {hardware.summary}"
                )
            if recipe.head_only:
                learner.objective = objective = _with_states(learner, objective, reporter)
            if model.head and state.step == 0:
                _standardize(model.head, learner, objective)
            validation = Validation(
                measure=lambda: objective.judge(learner.observe(objective.held_out, objective.verdicts)),
                criterion=objective.criterion,
                every=order.eval_every,
                count=_evaluations(objective, recipe),
                checkpoints=order.eval_every is not None,  # one is three times the model's size
            )
            keeper = Keeper(folder.path, partial(_write, folder.path, spec))
            train(learner, state, folder, keeper, reporter, validation, order.started)
    return {**state.best, "step": state.step, "best_step": state.best_step}


def _digest(rows: Sequence[Example]) -> str:
    return hashlib.sha256(repr([(row.texts, row.choices, row.label) for row in rows]).encode()).hexdigest()


def _sample(weights: Weights) -> str:
    """Tell models apart wherever their files lie. A checkpoint holds no frozen weights, so it needs the same model."""
    matrix = weights.tensor(f"{weights.spec.layers - 1}.out.weight")
    return hashlib.sha256(repr(weights.spec).encode() + matrix.tobytes()).hexdigest()


def _parts(examples: Examples, others: Examples | None, reporter: Reporter) -> tuple[list[Example], list[Example]]:
    for each in filter(None, (examples, others)):
        reporter.say(each.summary)
    if others is None:
        return split(examples.rows, held_out_size(len(examples.rows)), by_class=bool(examples.labels))
    known = set(map(text_key, examples.rows))
    if repeated := sum(text_key(row) in known for row in others.rows):
        reporter.say(f"{repeated:,} of the {len(others.rows):,} validation rows are in the training file too.")
    return examples.rows, others.rows


def _prepare(base: Checkpoint, examples: Examples, files: Path) -> tuple[ModelSpec, Tokenizer, Tuning]:
    """Write all of the tuned model's files but its weights. One that was tuned before keeps its task tokens."""
    vocabulary = model_vocabulary(base, files)
    tokenizer = load_tokenizer(files, base.spec.family)
    before = read_tuning(base.source.folder) if base.source.optional(TUNING_FILE) else None
    tuning = Tuning.of(examples, before.start if before else vocabulary.size)
    spec = replace(base.spec, vocabulary=max(base.spec.vocabulary, tuning.end + 1))
    if spec.context < TASK_TOKENS + 2:
        raise NextwordError(f"{base.name} reads only {spec.context} tokens, too few for a task. Use another model.")
    stops = vocabulary.stop_tokens - {tuning.end} | ({tuning.end} if tuning.task == "complete" else set())
    write_config(files, spec, vocabulary.start_token, stops)
    write_tuning(files, tuning)
    return spec, tokenizer, tuning


def _encoded(
    tuning: Tuning, tokenizer: Tokenizer, spec: ModelSpec, reporter: Reporter, examples: Sequence[Example], part: str
) -> list[Row]:
    made = [tuning.sequences(example, tokenizer, spec.context) for example in examples]
    if cut := sum(each.cut for each in made):
        reporter.say(f"Cut {cut:,} of the {len(made):,} {part} rows to fit the context of {spec.context:,} tokens.")
    return [Row(each.ids, each.answer or tuning.target(example)) for each, example in zip(made, examples, strict=True)]


def _model(body: Transformer, objective: Labelled, recipe: TuningRecipe) -> Tuned:
    """Freeze what is not to learn."""
    tuning = objective.tuning
    if recipe.head_only:
        body.requires_grad_(False)
    elif recipe.lora:
        add_lora(body.requires_grad_(False), recipe.lora_rank)
        marks = tuning.start, tuning.delimiter, tuning.end
        body.tokens = SomeRows(body.tokens, marks)  # type: ignore[assignment]
        if body.head and objective.predicts_tokens:
            body.head = SomeRows(body.head, marks)  # type: ignore[assignment]
    elif not objective.predicts_tokens:
        seen = {token for row in objective.training for sequence in row.sequences for token in sequence}
        body.tokens = SomeRows(body.tokens, seen)  # type: ignore[assignment]
        if body.head:
            body.head.requires_grad_(False)
    return Tuned(body, Head(body.spec.width, tuning.outputs, recipe.dropout) if tuning.outputs else None)


def _learner(model: Tuned, objective: Labelled, recipe: TuningRecipe, order: Order, hardware: Hardware) -> Learner[Row]:
    if order.micro_batch_size:
        return Learner(model, objective, recipe, hardware, order.micro_batch_size, order.parallel)
    longest = max(len(sequence) for row in (*objective.training, *objective.held_out) for sequence in row.sequences)
    room = fitting_tokens(model.body.spec, longest, hardware, logits=objective.predicts_tokens)
    return Learner(model, objective, recipe, hardware, room, order.parallel, objective.tokens)


def _with_states(learner: Learner[Row], objective: Labelled, reporter: Reporter) -> Labelled:
    """A frozen transformer gives the same states in every epoch, so it reads each row once."""
    rows, read = [*objective.training, *objective.held_out], []
    with reporter.meter(f"Reading {len(rows):,} rows", len(rows)) as advance:
        for start in range(0, len(rows), READING_ROWS):
            chunk = rows[start : start + READING_ROWS]
            states = learner.observe(chunk, objective.states)
            read += [row._replace(states=found) for row, found in zip(chunk, states, strict=True)]
            advance(len(chunk))
    return replace(objective, training=read[: len(objective.training)], held_out=read[len(objective.training) :])


def _standardize(head: Head, learner: Learner[Row], objective: Labelled) -> None:
    rows = objective.training
    if rows[0].states is None:
        rows = rows[:: math.ceil(len(rows) / STANDARDIZING_ROWS)]
    head.standardize(torch.cat(learner.observe(rows, objective.states)))


def _evaluations(objective: Labelled, recipe: TuningRecipe) -> int:
    """A row costs about a third as much to evaluate as to train on."""
    if recipe.steps is None or recipe.head_only:
        return EVALUATIONS
    epochs = recipe.steps * recipe.batch_size / len(objective.training)
    training, held_out = (sum(row.tokens for row in part) for part in (objective.training, objective.held_out))
    return min(EVALUATIONS, max(1, round(epochs), int(EVALUATING_SHARE * 3 * epochs * training / held_out)))


def _write(folder: Path, spec: ModelSpec, state: dict[str, Tensor]) -> None:
    body, head = (
        {name.removeprefix(part): tensor for name, tensor in state.items() if name.startswith(part)}
        for part in ("body.", "head.")
    )
    write_weights(folder, spec, spec_arrays(merged(body)), spec_arrays(plain_head(**head)) if head else None)
