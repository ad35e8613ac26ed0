"""`nextword generate`."""

import time
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from nextword.api.model import load
from nextword.api.settings import Settings
from nextword.cli import continuations, options
from nextword.cli.bias import parse_biases, resolve_biases
from nextword.cli.inputs import read_prompts
from nextword.cli.options import option, switch
from nextword.cli.strategies import strategy_from

SAMPLING = "Sampling (--top-p 0.9 if no strategy is named)"
SEARCH, SPECULATIVE, CONTRASTIVE = "Search", "Speculative decoding", "Contrastive decoding"
PENALTIES = "Bias and penalties"


def generate(
    context: typer.Context,
    name: options.ModelArgument,
    prompt: Annotated[str | None, typer.Argument(metavar="PROMPT", help="The text, or - to read stdin.")] = None,
    prompts: Annotated[Path | None, option(None, "FILE", "Continue each line of a file, in one batch.")] = None,
    max_new_tokens: Annotated[int, option(None, "N", "Stop after this many tokens.")] = Settings.max_new_tokens,
    min_new_tokens: Annotated[int | None, option(None, "N", "Hold back the stop token this long.")] = None,
    samples: Annotated[int | None, option(None, "N", "Results for each prompt: draws, or a search's best.")] = None,
    stop: Annotated[list[str] | None, option(None, "TEXT", "Stop before this text. Repeatable.")] = None,
    truncate: Annotated[bool, switch(None, "--truncate", "Keep the end of a prompt that is too long.")] = False,
    special_tokens: options.SpecialTokens = False,
    seed: options.Seed = None,
    alternatives: Annotated[int | None, option(None, "K", "Show the K likeliest tokens at each step.")] = None,
    json: options.Json = False,
    trace: Annotated[bool, switch(None, "--trace", "Add the strategy's every decision to the JSON.")] = False,
    encoding: options.Encoding = None,
    temperature: Annotated[float | None, option(SAMPLING, "T", "Below 1 is safer, above 1 is wilder.")] = None,
    top_k: Annotated[int | None, option(SAMPLING, "K", "Keep the K likeliest tokens.")] = None,
    top_p: Annotated[float | None, option(SAMPLING, "P", "Keep the fewest tokens whose mass reaches P.")] = None,
    min_p: Annotated[float | None, option(SAMPLING, "P", "Keep tokens at least P times as likely as the best.")] = None,
    greedy: Annotated[bool, switch(SEARCH, "--greedy", "Always take the likeliest token.")] = False,
    beams: Annotated[int | None, option(SEARCH, "K", "Keep the K best sequences at each length.")] = None,
    exhaustive: Annotated[bool, switch(SEARCH, "--exhaustive", "Find the provably best few tokens.")] = False,
    length_penalty: Annotated[float | None, option(SEARCH, "X", "Rank by log-probability / length^X (1).")] = None,
    budget: Annotated[int | None, option(SEARCH, "N", "The most model calls for --exhaustive (10,000).")] = None,
    draft: Annotated[
        str | None, option(SPECULATIVE, "MODEL", "A smaller model to guess ahead, self or lookup.")
    ] = None,
    lookahead: Annotated[int | None, option(SPECULATIVE, "K", "Guesses a pass. Adapts if not given.")] = None,
    amateur: Annotated[str | None, option(CONTRASTIVE, "MODEL", "A smaller model to steer away from.")] = None,
    alpha: Annotated[float | None, option(CONTRASTIVE, "X", "The plausibility cut (0.1).")] = None,
    amateur_temperature: Annotated[float | None, option(CONTRASTIVE, "T", "The amateur's temperature (1).")] = None,
    amateur_context: Annotated[int | None, option(CONTRASTIVE, "N", "Prompt tokens that it sees (all).")] = None,
    repetition_penalty: Annotated[float | None, option(PENALTIES, "X", "Above 1 deters tokens seen before.")] = None,
    presence_penalty: Annotated[float | None, option(PENALTIES, "X", "Taken from a token once generated.")] = None,
    frequency_penalty: Annotated[float | None, option(PENALTIES, "X", "Taken again for each time.")] = None,
    no_repeat_ngram: Annotated[int | None, option(PENALTIES, "N", "No run of N tokens comes twice.")] = None,
    logit_bias: Annotated[
        list[str] | None, option(PENALTIES, "ID=BIAS", "Add to a token's logit; -inf bans it. Repeatable.")
    ] = None,
    precision: options.PrecisionFlag = "high",
    threads: options.Threads = None,
    device: options.Device = "cpu",
    revision: options.Revision = None,
) -> None:
    """Continue a prompt.

    Examples:
      nextword generate gpt2 "Once upon a time"
      nextword generate coffee --beams 2 --max-new-tokens 5
      nextword generate gpt2-medium "I like" --draft distilgpt2 --greedy
    """
    flags: dict[str, Any] = context.params | {"strategy": strategy_from(context.params), "logit_bias": None}
    settings = {field.name: flags[field.name] for field in fields(Settings) if flags[field.name] is not None}
    strategy = Settings(**settings).strategy  # a bad value is refused now, not after a download
    biases, texts = parse_biases(logit_bias or []), read_prompts(prompt, prompts, encoding)

    model = load(name, precision=precision, threads=threads, device=device, revision=revision)
    settings["logit_bias"] = resolve_biases(biases, model)
    model._companion_of(strategy)  # loaded before the clock starts

    started, tokens, statistics = time.perf_counter(), 0, []
    if not json and prompts is None and samples in (None, 1):
        result = continuations.show_stream(model, texts[0], model.stream(texts[0], **settings))
        tokens, statistics = len(result.tokens), [result.statistics]
    else:
        for result in model.generate_each(texts, **settings):
            if json:
                continuations.show_json(result)
            else:
                continuations.show_one_of_many(model, result)
            tokens += len(result.tokens)
            statistics.append(result.statistics)
    continuations.note_statistics(tokens, time.perf_counter() - started, statistics)
