"""Pre-training, from raw files to a model: settle the recipe, prepare the tokens, and run the loop."""

import math
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from nextword.checkpoint import open_checkpoint
from nextword.checkpoint.files import as_path
from nextword.checkpoint.writing import write_config, write_weights
from nextword.decoding.chance import Chance
from nextword.decoding.sampling import Sample
from nextword.errors import NextwordError
from nextword.nn.transformer import Transformer
from nextword.nn.weights import grown_model, random_model, spec_arrays
from nextword.recipes import ADAPTATION, Recipe, check_one_length, preset, suited_recipe
from nextword.text import Tokenizer, load_tokenizer
from nextword.text.corpus import Corpus
from nextword.text.token_cache import tokenize_corpus
from nextword.train.folder import RunFolder
from nextword.train.hardware import Hardware
from nextword.train.learner import Learner, fitting_tokens
from nextword.train.loop import Validation, train
from nextword.train.objective import NextToken, Window
from nextword.train.order import Order
from nextword.train.reporting import Reporter
from nextword.train.saving import Keeper
from nextword.train.vocabulary import check_known, model_vocabulary, new_vocabulary, tokenizer_folder, unknown_token

MOST_HELD_OUT = 2_000_000  # tokens
PROBE_BATCHES = 4  # an evaluation on the way reads this much of the validation part, the same each time
SAMPLE_SECONDS, SAMPLE_TOKENS = 20, 48
_SHAPE = {"preset", "tokenizer", "family", "layers", "width", "heads", "vocab_size"}


def pretrain(
    corpus: Corpus, held_out: Corpus | None, order: Order, folder: RunFolder, hardware: Hardware
) -> dict[str, Any]:
    """The order's choices are `preset`, `init`, `tokenizer` and fields of `Recipe`."""
    sources = {"text": [each and each.fingerprint for each in (corpus, held_out)]}
    init, named = order.choices.get("init"), order.choices.get("tokenizer")
    earlier = folder.earlier_run(order, sources, init and as_path(init), named and tokenizer_folder(named))
    choices = earlier["choices"] if earlier else order.choices
    settle = partial(_recipe, choices, earlier, corpus, hardware)
    recipe = settle(choices.get("vocab_size"))
    reporter = Reporter(folder.metrics, hardware.is_leader)

    with ExitStack() as stack:
        # The folder is touched only once all is known to be in order.
        continuing = earlier is not None and folder.has_checkpoint
        files = folder.path if continuing else Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not continuing:
            recipe = _prepare(choices, recipe, settle, corpus, files)
        described = open_checkpoint(files)
        spec, tokenizer = described.spec, load_tokenizer(files, described.spec.family)
        boundary = min(described.stop_tokens, default=described.start_token)
        tokens = partial(tokenize_corpus, tokenizer_folder=files, family=spec.family, boundary=boundary)
        objective = _objective(tokens(corpus), tokens(held_out) if held_out else None, recipe)
        check_known(tokenizer, objective.training, corpus.name)
        if recipe.steps is None and recipe.minutes is None:
            steps = recipe.epochs * len(objective.training) / (recipe.batch_size * recipe.context)
            recipe = replace(recipe, steps=math.ceil(steps))

        hardware.check_room(spec.parameters, order.parallel)
        if "init" in choices and not continuing:
            torch.manual_seed(recipe.seed)
            model = grown_model(open_checkpoint(choices["init"]).weights(), spec.vocabulary, recipe.dropout)
        else:
            model = random_model(spec, recipe.dropout, recipe.seed)
        micro_batch_size = order.micro_batch_size or fitting_tokens(spec, recipe.context, hardware) // recipe.context
        learner = Learner(model, objective, recipe, hardware, micro_batch_size, order.parallel)
        state = stack.enter_context(folder.opened(learner, {"choices": choices, "sources": sources}, files))
        if not state.has_finished(recipe):
            reporter.say(
                f"Training {spec.parameters:,} parameters ({spec.layers} layers of width {spec.width}) on "
                f"{len(objective.training):,} tokens: {recipe.length} of {recipe.batch_size} x {recipe.context} "
                f"tokens, {hardware.summary}"
            )
        sampled = 0.0

        def show_sample(last: bool) -> None:
            nonlocal sampled
            if last or state.seconds - sampled > SAMPLE_SECONDS:
                sampled = state.seconds
                reporter.say(f"  {_sample(model, learner, tokenizer, objective.held_out[:6].tolist())!r}")

        windows = objective.validation()
        probe = windows[:: math.ceil(len(windows) / (PROBE_BATCHES * recipe.batch_size))]
        validation = Validation(
            measure=lambda: {"val_loss": learner.measure(probe)},
            every=order.eval_every,
            at_start="init" in choices,
            closing=1 + len(windows) / len(probe),  # the last measurement reads the whole validation part
            after=show_sample,
        )
        keeper = Keeper(folder.path, lambda tensors: write_weights(folder.path, spec, spec_arrays(tensors)))
        train(learner, state, folder, keeper, reporter, validation, order.started)
        if state.best_step != state.step:
            keeper.restore(learner)
        loss = learner.measure(windows)

    if held_out:
        density = len(objective.held_out) / held_out.bytes
    else:
        predicted = objective.held_out[1:].tolist()
        density = len(predicted) / _text_bytes(tokenizer, predicted, {boundary})
    bits_per_byte = loss * density / math.log(2)
    return {"step": state.step, "val_loss": loss, "bits_per_byte": bits_per_byte, "best_step": state.best_step}


def _text_bytes(tokenizer: Tokenizer, tokens: list[int], marks: set[int | None]) -> int:
    """`marks` and the tokenizer's own stand for no text. An unknown token counts as one byte, the least it can be."""
    unknown = unknown_token(tokenizer)
    unspelt = {unknown, *marks, *tokenizer.before, *tokenizer.after}
    spelt = tokenizer.decode([token for token in tokens if token not in unspelt])
    return max(1, len(spelt.encode()) + sum(token == unknown for token in tokens))


def _recipe(
    choices: dict[str, Any], earlier: dict[str, Any] | None, corpus: Corpus, hardware: Hardware, vocabulary: int | None
) -> Recipe:
    fields = {name: value for name, value in choices.items() if name not in ("preset", "init", "tokenizer")}
    check_one_length(choices)
    if "init" in choices and (fixed := sorted(choices.keys() & _SHAPE)):
        raise NextwordError(f"A model that is given as init keeps its shape and tokenizer. Leave out {fixed[0]}.")
    if {"tokenizer", "vocab_size"} <= choices.keys():
        raise NextwordError("vocab_size is for a tokenizer that is trained on the corpus. Leave it or tokenizer out.")
    if earlier:
        return Recipe(**earlier["recipe"] | {"steps": None, "minutes": None} | fields)
    if "init" in choices or "preset" in choices:
        base = ADAPTATION if "init" in choices else preset(choices["preset"])
    else:
        checked = Recipe(**{name: choices[name] for name in ("minutes", "vocab_size") if name in choices})
        base = suited_recipe(corpus.bytes, hardware.flops, checked.minutes, vocabulary)
    return base.overridden(fields)


def _prepare(
    choices: dict[str, Any], recipe: Recipe, settle: Callable[[int], Recipe], corpus: Corpus, files: Path
) -> Recipe:
    """Write the tokenizer and config.json. `settle` gives the recipe for a vocabulary of another size."""
    if "init" not in choices:
        vocabulary = new_vocabulary(choices.get("tokenizer"), corpus, recipe, files)
        if choices.get("tokenizer", "char") != "char":
            recipe = settle(vocabulary.size)
        spec = recipe.spec(vocabulary.size)
    else:
        checkpoint = open_checkpoint(choices["init"])
        vocabulary = model_vocabulary(checkpoint, files)
        spec = replace(checkpoint.spec, vocabulary=vocabulary.size)
        if choices.get("context", 0) > spec.context:
            raise NextwordError(f"{checkpoint.name} reads at most {spec.context} tokens. Lower context to that.")
        recipe = replace(recipe, context=min(recipe.context, spec.context))
    write_config(files, spec, vocabulary.start_token, vocabulary.stop_tokens)
    return recipe


def _objective(tokens: Window, held_out: Window | None, recipe: Recipe) -> NextToken:
    """Unless other text is given, the end of the corpus is held out: a tenth, up to a limit."""
    if held_out is None:
        cut = max(len(tokens) * 9 // 10, len(tokens) - MOST_HELD_OUT)
        tokens, held_out = tokens[:cut], tokens[cut:]
    if len(tokens) <= recipe.context or len(held_out) < 2:
        raise NextwordError(
            f"The corpus is too short: it gives {len(tokens)} tokens to train on and {len(held_out)} to validate on, "
            f"and a context of {recipe.context} needs {recipe.context + 1} and 2. Add text, or lower --context."
        )
    return NextToken(tokens, held_out, recipe.context, recipe.batch_size, recipe.seed)


@torch.no_grad()
def _sample(model: Transformer, learner: Learner[Window], tokenizer: Tokenizer, tokens: list[int]) -> str:
    """A glimpse of the model as it is now, for which packing it for the fast engine would not pay."""
    model.eval()
    chance = Chance("")
    for position in range(SAMPLE_TOKENS):
        logits = model(torch.tensor([tokens[-model.spec.context :]], device=learner.hardware.device))[0, -1]
        tokens.append(chance.draw(position, Sample(0.8).weights(logits.float().cpu().numpy())) or 0)
    learner.settle()
    return tokenizer.decode(tokens)
