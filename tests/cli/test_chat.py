import io
import sys

import pytest

import nextword
from nextword.api.chat import Chat
from tests.chatting import save_chat_model
from tests.tuned import save_tuned


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("chat"))


@pytest.fixture
def converse(run, folder, monkeypatch):
    def converse(typed, terminal=False):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        monkeypatch.setattr(sys.stdin, "isatty", lambda: terminal)
        return run("chat", folder, "--greedy", "--max-new-tokens=5", "--system=Rule", "--precision=full")

    return converse


def test_each_line_is_a_turn_and_clear_starts_again(converse, folder):
    chat = Chat(nextword.load(folder, precision="full"), "Rule", strategy=nextword.Greedy(), max_new_tokens=5)
    first, second = chat.say("Hello").text, chat.say("Hello").text
    assert first != second
    outcome = converse("Hello\n\nHello\n/clear\nHello\n/exit\nHello\n")
    assert (outcome.status, outcome.out) == (0, f"{first}\n{second}\n{first}\n")
    assert "cut off at 5 tokens" in outcome.err


def test_a_refused_turn_ends_a_pipe_but_not_a_conversation_in_a_terminal(converse):
    typed = "z" * 200 + "\nHello\n"
    assert "holds 150" in converse(typed).refusal
    outcome = converse(typed, terminal=True)
    assert "holds 150" in outcome.err
    assert (outcome.status, outcome.out) == (0, converse("Hello\n").out)


def test_a_pipe_is_read_as_utf_8_whatever_the_systems_code_page(run, folder, monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("café\n".encode()), "cp1252"))
    expected = Chat(nextword.load(folder, precision="full"), seed=1, max_new_tokens=20).say("café").text
    assert run("chat", folder, "--seed=1", "--max-new-tokens=20", "--precision=full").out == expected + "\n"


def test_forgetting_is_announced(converse):
    assert "no longer sees" in converse("Tell me more\n" * 8).err


def test_a_model_with_no_template_and_flags_that_conflict_are_refused(run):
    assert "no chat template" in run("chat", "coffee").refusal
    assert "--greedy cannot be used with --top-k" in run("chat", "coffee", "--greedy", "--top-k=2").refusal


def test_a_model_that_was_tuned_to_answer_takes_each_line_alone(run, tmp_path, monkeypatch):
    save_tuned(tmp_path, "complete")
    answer = nextword.load(tmp_path, precision="full").generate("Hello", strategy=nextword.Greedy(), max_new_tokens=5)
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hello\nHello\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    command = "chat", tmp_path, "--greedy", "--max-new-tokens=5", "--precision=full"
    outcome = run(*command)
    assert outcome.out == f"{answer.text.lstrip()}\n" * 2
    assert "each turn stands alone" in outcome.err
    assert "Leave out the system message" in run(*command, "--system=Rule").refusal
