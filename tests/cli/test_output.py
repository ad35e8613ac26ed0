import io
import sys

import pytest

WORD = "[bold]\x1b[2J\x07\x9b:smile:[/x]"
SPELT = "[bold]\\x1b[2J\\x07\\x9b:smile:[/x]"


@pytest.fixture
def model(table):
    return table([WORD], {})


@pytest.mark.parametrize(
    "command",
    [
        ["generate", WORD, "--max-new-tokens=1", "--alternatives=1"],
        ["generate", WORD, "--max-new-tokens=1", "--samples=2"],
        ["compare", WORD, "--max-new-tokens=1"],
        ["score", WORD],
    ],
)
def test_a_terminal_gets_neither_markup_nor_control_characters_from_a_text(in_terminal, model, command):
    shown = in_terminal(command[0], model, *command[1:])
    assert SPELT in shown
    assert not set(shown) & set("\x1b\x07\x9b")


def test_a_pipe_gets_the_text_exactly(run, model):
    assert run("generate", model, "--max-new-tokens=1").out == WORD + "\n"
    assert run("generate", model, "--max-new-tokens=1", "--json").rows[0]["text"] == WORD


@pytest.mark.parametrize("arguments", [["--prompts", WORD], ["--" + WORD]])
def test_an_error_quotes_a_text_safely(run, arguments):
    assert SPELT in run("generate", "coffee", *arguments).refusal


def test_a_pipe_gets_utf_8_whatever_the_systems_code_page(run, table, monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252", newline=""))
        run("generate", table(["café☕"], {}), "--max-new-tokens=1")
    assert pipe.buffer.getvalue() == "café☕\n".encode()


def test_a_stdout_that_is_not_utf_8_gets_escapes(spawn, table):
    outcome = spawn("generate", table(["café☕"], {}), "--max-new-tokens=1", PYTHONIOENCODING="ascii")
    assert (outcome.status, outcome.out) == (0, "caf\\xe9\\u2615\n")
