import re
import shutil
import signal
import socket
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.main import get_command

from nextword import Model
from nextword.cli.app import COMMANDS, app

ROOT = Path(__file__).parents[2]
NAMES = [command.__name__.replace("_", "-") for command in COMMANDS]


@pytest.mark.parametrize("command", ["", *NAMES])
def test_every_help_has_an_example(run, command):
    outcome = run(*command.split(), "--help")
    assert outcome.status == 0
    assert f"nextword {command}" in outcome.out.partition("Example")[2]


def test_the_flags_in_the_examples_and_the_docs_exist():
    commands = get_command(app).commands
    pages = [path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md"))]
    helps = [command.help for command in commands.values()]
    lines = re.findall(rf"nextword ({'|'.join(NAMES)}) ([^`\n]*)", "\n".join(pages + helps))
    rows = re.findall(rf"^\| \[?`({'|'.join(NAMES)})[ `](.*)", (ROOT / "docs/commands.md").read_text("utf-8"), re.M)
    assert {name for name, _ in rows} == set(NAMES)
    for name, rest in lines + rows:
        flags = {flag for option in commands[name].params for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r"--[a-z][\w-]*", rest)) <= {*flags, "--help"}, f"{name} {rest}"


def test_no_arguments_list_the_commands(run):
    shown = run().out
    assert all(name in shown for name in NAMES)


def test_version_is_the_installed_one(run):
    assert run("--version").out == f"nextword {version('nextword')}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["generate", "coffee", "--topk=3"], "--top-k"),
        (["generate", "coffee", "--top-k=many"], "--top-k"),
        (["generate", "coffee", "--precision=low"], "'full', 'high', 'fast'"),
        (["generate"], "MODEL"),
        (["export", "coffee"], "--gguf"),
        (["generat"], "No such command"),
    ],
)
def test_a_bad_flag_points_to_the_help(run, arguments, cause):
    outcome = run(*arguments)
    assert cause in outcome.refusal
    assert (outcome.status, outcome.err.endswith("--help`.\n")) == (2, True)


def test_an_unknown_model_lists_the_aliases(run):
    assert all(words in run("generate", "gtp2").refusal for words in ("Unknown model 'gtp2'", "gpt2, gpt2-medium"))


def test_a_name_that_the_user_typed_is_not_taken_for_a_keyword(run):
    assert "top_k.txt does not exist" in run("generate", "coffee", "--prompts=top_k.txt").refusal


def test_a_name_from_the_users_files_is_not_taken_for_a_keyword(run, tmp_path):
    (tmp_path / "top_k.jsonl").write_text('{"max_new_tokens": 1, "it\'s top_p": 2}')
    message = run("train-tokenizer", tmp_path, "--out", tmp_path / "out").refusal
    assert all(words in message for words in ("top_k.jsonl", "'max_new_tokens'", '"it\'s top_p"'))


def test_offline_mode_is_named_as_the_cause(spawn, tmp_path):
    message = spawn("generate", "gpt2", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)).refusal
    assert "Unset HF_HUB_OFFLINE" in message


def test_no_network_is_named_as_the_cause(spawn, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        message = spawn("generate", "gpt2", HF_HUB_OFFLINE="0", no_proxy="127.0.0.1", **hub).refusal
    assert "Check the network" in message


def test_a_cut_off_weights_file_is_named(run, tiny, tmp_path):
    weights = shutil.copytree(tiny, tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert all(words in run("generate", weights.parent).refusal for words in (str(weights), "cut off"))


def test_pickled_weights_are_refused_with_a_remedy(run, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert all(words in run("generate", folder).refusal for words in ("pickle", "safetensors"))


def test_running_out_of_memory_is_a_message(run, monkeypatch):
    monkeypatch.setattr(Model, "stream", lambda *_, **__: bytearray(2**62))
    assert "Out of memory" in run("generate", "coffee").refusal


def test_closed_standard_streams_are_no_crash(run, monkeypatch):
    with monkeypatch.context() as closed:
        closed.setattr(sys, "stdin", None)
        closed.setattr(sys, "stdout", None)
        assert run("generate", "coffee").status == 0
        assert "closed" in run("generate", "coffee", "-").refusal


def test_a_closed_pipe_ends_the_command_quietly(start):
    with start("generate", "coffee", "--samples=100000") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


def test_ctrl_c_ends_the_command_quietly(start):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on "ignore"
    try:
        with start("generate", "coffee", "--samples=100000") as process:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert (process.communicate()[1], process.returncode) == ("", 130)
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("line", "module", "extra"),
    [
        ("serve coffee", "uvicorn", "serve"),
        ("export coffee --gguf=a.gguf", "gguf", "gguf"),
        ("finetune coffee a.csv --task=classify --out=a", "matplotlib", "train"),
    ],
)
def test_a_missing_extra_says_how_to_install_it_from_the_folder(run, monkeypatch, line, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"needs {module}. In nextword's folder, run: pip install '.[{extra}]'" in run(*line.split()).refusal


@pytest.mark.parametrize("line", ["pretrain ~no-one/a --out=a", "pretrain a --out=~no-one/a", "eval coffee ~no-one/a"])
def test_the_home_of_an_unknown_user_is_a_path_that_does_not_exist(run, line):
    assert "does not exist" in run(*line.split()).refusal


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_reported_once(spawn):
    with Path("/dev/full").open("w") as full:
        assert "No space left" in spawn("generate", "coffee", "--greedy", stdout=full).refusal


def test_a_warm_generate_imports_nothing_heavy(run, spawn, tiny):
    command = ["generate", tiny, "--seed=1", "--max-new-tokens=5", "--precision=full"]
    expected, outcome = (
        run(*command, "I like", "--json"),
        spawn(*command, "I like", "--json", PYTHONPROFILEIMPORTTIME="1"),
    )
    imported = {line.rpartition("|")[2].strip() for line in outcome.err.splitlines()}
    assert outcome.rows == expected.rows
    assert imported & {"typer", "rich", "torch", "numba", "huggingface_hub", "charset_normalizer"} == {"typer"}
