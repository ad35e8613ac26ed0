"""From the keywords of `predict` and `evaluate` to checked rows, and the predictor that suits them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nextword.api import tuned
from nextword.api.keywords import Prompting, Reading, flags, given, label_words, read_labels
from nextword.api.predictions import Prediction, Predictor, Work, run
from nextword.api.prompting import SHOTS, TEMPLATES, Prompter
from nextword.api.sources import Name, Parts, is_list
from nextword.errors import NextwordError, check_number
from nextword.text.cells import clean, folded, listed
from nextword.text.columns import PAIR_TASKS, Task
from nextword.text.examples import Example, Examples
from nextword.text.labels import MAX_CLASSES, UnknownLabelError
from nextword.text.tokenizer import check_text


@dataclass(frozen=True)
class Questions:
    task: Task
    rows: list[Example]
    labels: tuple[str, ...]
    predictor: Predictor
    file: Examples | None = None
    notes: tuple[str, ...] = ()  # on what was read
    uncalibrated: Prompter | None = None  # the predictor, if it has yet to learn its labels' priors

    def calibrated(self) -> Questions:
        if prompter := self.uncalibrated:
            prompter.calibrate(run(prompter.probes()))
        return replace(self, uncalibrated=None)

    def works(self) -> Iterator[Work]:
        for row in self.rows:
            if not all(row.texts) or (self.task == "choice" and not row.choices):
                yield Work([], lambda _: Prediction())
            else:  # a choice that is listed twice is one choice
                yield self.predictor(replace(row, choices=tuple(dict.fromkeys(row.choices))))


def about_texts(
    model: Parts, texts: object, pair: object, choices: object, task: str | None, reading: Reading, asking: Prompting
) -> Questions:
    """`pair` and `choices` serve all the texts, or are lists with an entry for each."""
    return uncalibrated_about_texts(model, texts, pair, choices, task, reading, asking).calibrated()


def uncalibrated_about_texts(
    model: Parts, texts: object, pair: object, choices: object, task: str | None, reading: Reading, asking: Prompting
) -> Questions:
    """For a caller that runs all jobs itself, those of the calibration included."""
    if given(reading) and asking.examples is None:
        raise NextwordError(f"There is no file for {flags(given(reading))} to apply to. Give --file, or leave it out.")
    task = _task(model, task, asking, pairs=pair is not None, choices=choices is not None)
    firsts = list(texts) if is_list(texts) else [texts]
    for name, value, wanted in ("pair", pair, task in PAIR_TASKS), ("choice", choices, task == "choice"):
        if (value is not None) != wanted:
            raise NextwordError(f"The task is {task}, which {'needs' if wanted else 'takes no'} --{name}.")
    seconds = _for_each("pair", pair, is_list(pair), len(firsts))
    offered = _for_each("choices", choices, is_list(choices) and any(map(is_list, choices)), len(firsts))
    rows = []
    for number, (first, second, options) in enumerate(zip(firsts, seconds, offered, strict=True), 1):
        if choices is not None and not (is_list(options) and 2 <= len(options) <= MAX_CLASSES):
            raise NextwordError(f"A question needs a list of 2 to {MAX_CLASSES:,} choices. Give --choice for each.")
        parts = [first] if pair is None else [first, second]
        read = partial(_text, number)
        rows.append(Example(tuple(map(read, parts)), () if choices is None else tuple(map(read, options))))
    labels, shown = _classes(model, task, reading, asking)
    return _questions(model, task, rows, labels, shown, asking)


def about_file(
    model: Parts, path: Name, task: str | None, reading: Reading, asking: Prompting, labelled: bool
) -> Questions:
    if not (model.tuning or task or given(asking) or labelled):
        with suppress(NextwordError):  # only a file of multiple-choice questions says by itself what is wanted
            return about_file(model, path, "choice", reading, asking, labelled)
    pairs = is_list(reading.text) and len(reading.text) == 2 and reading.choices is None
    task = _task(model, task, asking, pairs=pairs, choices=reading.choices is not None)
    # The file to label may lack the column that has the labels of the examples.
    own = reading if labelled or asking.examples is None else replace(reading, label=None)
    labels, shown = _classes(model, task, reading, asking)
    remembered = model.tuning.columns if model.tuning else shown.columns if shown else None
    known = tuple(labels) if labels or model.tuning else None
    file = _read(model, own, path, task, labels=known, remembered=remembered, labelled=labelled)
    return _questions(model, task, file.rows, labels or label_words(file.labels), shown, asking, file).calibrated()


def _task(model: Parts, task: str | None, asking: Prompting, pairs: bool, choices: bool) -> Task:
    if tuning := model.tuning:
        if given(asking):
            raise NextwordError(f"{model.name} is tuned, so it needs no prompt. Leave out {flags(given(asking))}.")
        if task not in (None, tuning.task):
            raise NextwordError(f"{model.name} was tuned for the task {tuning.task}, not {task}. Leave out --task.")
        return tuning.task
    if task is None and not (choices or asking.labels is not None or asking.examples is not None):
        raise NextwordError(
            f"{model.name} is not tuned. Give it --labels A,B or --examples FILE to classify, or --choice (for a file, "
            "--task choice) to choose. Or tune it with `nextword finetune`."
        )
    if task not in (None, *TEMPLATES):
        raise NextwordError(f"task must be one of {', '.join(TEMPLATES)} for a model that is not tuned, not {task!r}.")
    if task == "choice" or (task is None and choices):
        if asking.labels is not None:
            raise NextwordError("Multiple choice has no classes. Leave out --labels.")
        return "choice"
    paired = pairs or "{pair}" in str(asking.template)
    return "entail" if task == "entail" or (task is None and paired) else "classify"


def _classes(model: Parts, task: Task, reading: Reading, asking: Prompting) -> tuple[dict[str, str], Examples | None]:
    """The labels that are known before a file is read, each with its word, and the examples to show."""
    if model.tuning:
        return label_words(model.tuning.labels), None
    labels = {} if asking.labels is None else read_labels(asking.labels)
    if asking.examples is None:
        if stray := [name for name in given(asking) if name in ("shots", "seed")]:
            raise NextwordError(f"There are no examples for {flags(stray)} to choose among. Give --examples FILE.")
        return labels, None
    if isinstance(shown := asking.examples, str | os.PathLike):
        shown = _read(model, reading, shown, task, labels=tuple(labels) or None)
    if not isinstance(shown, Examples) or shown.task != task or shown.columns.label is None:
        raise NextwordError(f"examples must be the path of a labelled file, or one from read_examples(path, {task!r}).")
    if labels and not labels.keys() >= set(shown.labels):
        raise NextwordError(f"labels must include those of the examples: {listed(shown.labels)}.")
    return labels or label_words(shown.labels), shown


def _read(model: Parts, reading: Reading, path: Name, task: Task, **more: Any) -> Examples:
    try:
        return reading.read(path, task, **more)
    except UnknownLabelError as error:
        hint = "" if model.tuning else " Or give the file's labels their words, as in --labels 0=negative,1=positive."
        raise NextwordError(f"{error}{hint}") from None


def _questions(
    model: Parts,
    task: Task,
    rows: list[Example],
    labels: dict[str, str],
    shown: Examples | None,
    asking: Prompting,
    file: Examples | None = None,
) -> Questions:
    notes = [file.summary] if file else []
    if model.tuning:
        return Questions(task, rows, tuple(labels), partial(tuned.predict, model, model.tuning), file, tuple(notes))
    if task != "choice" and not 2 <= len(labels) <= MAX_CLASSES:
        raise NextwordError(f"Classifying takes 2 to {MAX_CLASSES:,} labels, not {len(labels)}. Give --labels A,B.")
    prompter = Prompter(model, task, labels, asking.template, few_shot=shown is not None)
    if shown:
        shots, seed = SHOTS if asking.shots is None else asking.shots, asking.seed or 0
        check_number("shots", shots, 1, 100_000, whole=True)
        check_number("seed", seed, whole=True)
        asked = {tuple(map(folded, row.texts)) for row in rows if row.label is not None}  # being judged on these
        unseen = [row for row in shown.rows if not asked or tuple(map(folded, row.texts)) not in asked]
        if not unseen:
            raise NextwordError(f"Every example in {shown.sheet.name} is also in the file to judge. Give other ones.")
        prompter.show(unseen, int(shots), int(seed))
        notes.append(f"{shown.summary} The prompt shows {prompter.shots} of them.")
    return Questions(
        task, rows, tuple(labels), prompter, file, tuple(notes), prompter if prompter.needs_prior else None
    )


def _for_each(name: str, value: Any, several: bool, count: int) -> list[Any]:
    if several and len(value) != count:
        raise NextwordError(f"There are {count} texts and {len(value)} of {name}. Give one for all, or one for each.")
    return list(value) if several else [value] * count


def _text(number: int, value: object) -> str:
    if not isinstance(value, str):
        raise NextwordError(f"Text {number}: Expected text, not {type(value).__name__}.")
    check_text(value)
    if not clean(value):
        raise NextwordError(f"Text {number}, its pair or one of its choices is empty. Give text that is not.")
    return clean(value)
