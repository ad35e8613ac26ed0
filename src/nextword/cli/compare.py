"""`nextword compare`."""

from typing import Annotated

import typer

from nextword.api import comparison
from nextword.api.comparison import NEW_TOKENS, SAMPLES, Comparison
from nextword.api.model import load
from nextword.cli import options
from nextword.cli.continuations import describe
from nextword.cli.inputs import read_prompt
from nextword.cli.options import option
from nextword.cli.output import one_line, write, write_json, write_table
from nextword.cli.strategies import flags_for
from nextword.decoding.speculative import LOOKUP
from nextword.progress import working

MEASURES = {"mean_logprob": ".2f", "repetition": ".2f", "variety": ".2f", "tokens_per_second": ",.0f"}


def compare(
    name: options.ModelArgument,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The text, or - to read stdin.")] = "",
    draft: Annotated[str, option(None, "MODEL", "The draft for speculative decoding.")] = LOOKUP,
    amateur: Annotated[str | None, option(None, "MODEL", "Add contrastive decoding against this model.")] = None,
    max_new_tokens: Annotated[int, option(None, "N", "Stop after this many tokens.")] = NEW_TOKENS,
    samples: Annotated[int, option(None, "N", "Draws to measure for each sampling strategy.")] = SAMPLES,
    seed: options.Seed = None,
    json: options.Json = False,
    encoding: options.Encoding = None,
    precision: options.PrecisionFlag = "high",
    threads: options.Threads = None,
    device: options.Device = "cpu",
    revision: options.Revision = None,
) -> None:
    """Show the decoding strategies side by side.

    Examples:
      nextword compare coffee --max-new-tokens 5
      nextword compare gpt2 "I like" --draft distilgpt2 --amateur distilgpt2
    """
    comparison.check_comparison(max_new_tokens, samples, seed)
    prompt = read_prompt(prompt, encoding)
    model = load(name, precision=precision, threads=threads, device=device, revision=revision)
    with working("Running each strategy"):
        rows = comparison.compare(
            model, prompt, draft=draft, amateur=amateur, max_new_tokens=max_new_tokens, samples=samples, seed=seed
        )
    if json:
        for row in rows:
            fields = {name: getattr(row, name) for name in ("text", *MEASURES, "skipped")}
            write_json({"strategy": row.name, "flags": flags_for(row.strategy)} | fields | row.statistics)
        return
    write_table(["", ""], [(row.name, _text(row)) for row in rows], "<<", spaced=True)
    write("")
    columns = ["strategy", "flags", "logprob", "repetition", "variety", "tokens/s"]
    write_table(columns, [(row.name, flags_for(row.strategy), *_measures(row)) for row in rows], "<<>>>>")
    write("")
    legend = [
        ("logprob", f"the mean for a token; where a strategy samples, over {samples} samples"),
        ("repetition", "the share of three-token runs that came before in the same text"),
        ("variety", "from 0, if all samples are alike, to 1"),
        *((row.name, ", ".join(describe(row.statistics))) for row in rows if row.statistics),
    ]
    write_table(["", ""], legend, "<<")


def _text(row: Comparison) -> str:
    if row.text is None:
        return f"(Skipped. {row.skipped})"
    return one_line(row.text.lstrip(" ")) or "(No text.)"


def _measures(row: Comparison) -> list[str]:
    return ["-" if row.skipped else format(getattr(row, name), style) for name, style in MEASURES.items()]
