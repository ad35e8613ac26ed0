"""The list of commands, and the one place where a failure becomes a message and an exit status."""

import io
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from inspect import signature
from typing import Annotated, TextIO, cast
lazy from importlib.metadata import version

import typer

from nextword.api.keywords import flag
from nextword.cli.cache import cache
from nextword.cli.chat import chat
from nextword.cli.compare import compare
from nextword.cli.embed import embed
from nextword.cli.evaluate import eval
from nextword.cli.finetune import finetune
from nextword.cli.generate import generate
from nextword.cli.inspection import export, info, tokenize
from nextword.cli.output import Expendable, note, set_encoding, write
from nextword.cli.predict import predict
from nextword.cli.pretrain import pretrain
from nextword.cli.score import score
from nextword.cli.serve import serve
from nextword.cli.train_tokenizer import train_tokenizer
from nextword.errors import NextwordError

COMMANDS = (
    *(generate, compare, chat, score, embed, info, tokenize),
    *(train_tokenizer, pretrain, finetune, predict, eval),
    *(serve, export, cache),
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for command in COMMANDS:
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        write(f"nextword {version('nextword')}")
        raise typer.Exit


@app.callback()
def _nextword(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Run GPT language models, exactly and fast, on a CPU.

    Example:
      nextword generate gpt2 "Once upon a time"
    """


def run(arguments: Sequence[str] | None) -> int:
    """Typer itself ends quietly on Ctrl-C and on a closed pipe."""
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()  # None if closed, as by 2>&-
    set_encoding(sys.stdout, "backslashreplace")  # a model may say what a terminal cannot show
    with redirect_stderr(cast(TextIO, Expendable(sys.stderr))):
        return _status(list(sys.argv[1:] if arguments is None else arguments))


def _status(arguments: list[str]) -> int:
    try:
        return int(app(arguments or ["--help"], prog_name="nextword", standalone_mode=False) or 0)
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "nextword")
        note(f"Error: {error.format_message()}\nSee `{path} --help`.")
        return error.exit_code
    except NextwordError as error:
        note(f"Error: {_with_flags(str(error), arguments)}")
    except MemoryError:
        note("Error: Out of memory. Try a smaller model, --precision fast, or fewer samples or beams.")
    except OSError as error:
        note(f"Error: {error.filename or 'Input or output failed'}: {error.strerror or error}.")
        Expendable(sys.stdout).flush()  # or Python would, as it exits, and report a full disk a second time
    return 1


def _with_flags(message: str, arguments: list[str]) -> str:
    """The API's messages name its keywords. Name the flags instead, but leave alone what is the user's own."""
    keywords = {name for command in COMMANDS for name in signature(command).parameters}
    typed = set(re.findall(r"\w+_\w+", " ".join(arguments)))
    message = message.replace("The beam width must", "beams must")
    quoted, in_a_path = r"""(?<!\w)(['"]).*?\1(?!\w)""", r"[/\\]\w+"  # matched whole, so that they stay as they are
    words = rf"{quoted}|{in_a_path}|^\w+(?= must )|\b\w+_\w+"
    return re.sub(words, lambda m: flag(m[0]) if m[0] in keywords - typed else m[0], message)
