"""`nextword chat`."""

import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Annotated

import typer

from nextword.api.chat import REPLY_TOKENS, Chat
from nextword.api.model import load
from nextword.api.settings import Settings
from nextword.cli import options
from nextword.cli.options import option, switch
from nextword.cli.output import note, set_encoding, write
from nextword.cli.strategies import strategy_from
from nextword.errors import NextwordError

CLEAR, EXIT = "/clear", "/exit"
SAMPLING = "Sampling (--top-p 0.9 if none is named)"


def chat(
    context: typer.Context,
    name: options.ModelArgument,
    system: Annotated[str | None, option(None, "TEXT", "A system message to open with.")] = None,
    max_new_tokens: Annotated[int, option(None, "N", "The longest reply.")] = REPLY_TOKENS,
    seed: options.Seed = None,
    greedy: Annotated[bool, switch(SAMPLING, "--greedy", "Always take the likeliest token.")] = False,
    temperature: Annotated[float | None, option(SAMPLING, "T", "Below 1 is safer, above 1 is wilder.")] = None,
    top_k: Annotated[int | None, option(SAMPLING, "K", "Keep the K likeliest tokens.")] = None,
    top_p: Annotated[float | None, option(SAMPLING, "P", "Keep the fewest tokens whose mass reaches P.")] = None,
    repetition_penalty: Annotated[float, option(SAMPLING, "X", "Above 1 deters tokens seen before.")] = 1.0,
    precision: options.PrecisionFlag = "high",
    threads: options.Threads = None,
    device: options.Device = "cpu",
    revision: options.Revision = None,
) -> None:
    """Converse with a model that has a chat template, or was tuned to answer. Each line is a turn.

    Examples:
      nextword chat HuggingFaceTB/SmolLM2-135M-Instruct
      echo "Name three rivers." | nextword chat HuggingFaceTB/SmolLM2-135M-Instruct --greedy
    """
    settings = {name: context.params[name] for name in ("max_new_tokens", "seed", "repetition_penalty")}
    settings |= {"strategy": strategy_from(context.params), "truncate": True}
    Settings(**settings)  # a bad value is refused now, not after a download
    model = load(name, precision=precision, threads=threads, device=device, revision=revision)
    conversation, interactive = Chat(model, system, **settings), bool(sys.stdin and sys.stdin.isatty())
    if interactive:
        note(f"{CLEAR} starts again and {EXIT} leaves. Ctrl-C takes back a turn while it is being answered.")
        if not conversation.remembers:
            note(f"{model.name} was tuned to answer one prompt at a time, so each turn stands alone.")
    for line in _lines(interactive):
        if line == EXIT:
            break
        if line == CLEAR:
            conversation = Chat(model, system, **settings)
            continue
        try:
            _answer(conversation, line)
        except (NextwordError, KeyboardInterrupt) as error:
            if not interactive:
                raise
            note(f"Error: {error}" if str(error) else "That turn was taken back.")


def _lines(interactive: bool) -> Iterator[str]:
    if interactive:
        with suppress(ImportError):
            import readline  # noqa: F401 (it gives `input` editing and a history; Windows has its own)
    set_encoding(sys.stdin, "strict")
    while sys.stdin:
        try:
            line = input("> " if interactive and sys.stdout.isatty() else "")
        except EOFError:
            return
        except UnicodeDecodeError:
            raise NextwordError(f"The input is not {sys.stdin.encoding} text. Convert it.") from None
        if line := line.removeprefix("\ufeff").strip():
            yield line


def _answer(conversation: Chat, line: str) -> None:
    forgotten, started = conversation.forgotten, False
    try:
        with closing(conversation.stream(line)) as pieces:
            for piece in pieces:
                write(piece, end="")
                started = True
        started = True
    finally:
        if started:
            write("")
    if conversation.forgotten > forgotten:
        note(f"The context is full, so the model no longer sees the oldest turns ({conversation.forgotten}).")
    if conversation.reply and conversation.reply.finish_reason == "length":
        note(f"The reply was cut off at {len(conversation.reply.tokens)} tokens.")
