"""The package as a stranger gets it: a wheel, in a fresh environment with only the base dependencies."""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import nextword
from tests.tiny import save_tiny_model

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
COMMIT = "0" * 40


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT], check=True)
    [path] = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """Run the installed command far from the checkout, with empty caches and a hub that does not answer."""
    home = tmp_path_factory.mktemp("home")
    scripts = sysconfig.get_path("scripts", "venv", {"base": str(home / "venv")})
    subprocess.run([sys.executable, "-m", "venv", home / "venv"], check=True)
    subprocess.run([shutil.which("pip", path=scripts), "install", "--quiet", "--no-compile", wheel], check=True)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "PYTHON"))}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        environment = kept | {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HUB_CACHE": str(home / "hub"),
            "NEXTWORD_CACHE": str(home / "store"),
            "no_proxy": "127.0.0.1",
        }

        def run(*arguments):
            command = [shutil.which("nextword", path=scripts), *arguments]
            return subprocess.run(command, cwd=home, env=environment, capture_output=True, encoding="utf-8")

        yield run, home


def test_the_wheel_holds_every_file_of_the_package(wheel):
    source = ROOT / "src"
    files = (path for path in (source / "nextword").rglob("*") if path.is_file() and path.suffix != ".pyc")
    with zipfile.ZipFile(wheel) as archive:
        assert {path.relative_to(source).as_posix() for path in files} <= set(archive.namelist())


@pytest.mark.parametrize("flags", [[], ["--revision=main"]])
def test_a_model_in_the_hubs_cache_generates_with_no_network(installed, flags):
    run, home = installed
    repository = home / "hub" / "models--openai-community--gpt2"
    save_tiny_model(folder := repository / "snapshots" / COMMIT, "gpt2")
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(COMMIT)
    done = run("generate", "gpt2", "I like", "--greedy", "--precision=full", "--json", *flags)
    assert done.returncode == 0, done.stderr
    expected = nextword.load(folder, precision="full").generate("I like", strategy=nextword.Greedy())
    assert json.loads(done.stdout)["tokens"] == expected.tokens


def test_the_example_table_is_there(installed):
    run, _ = installed
    assert run("generate", "coffee", "--greedy").stdout == "I like cold coffee\n"


@pytest.mark.parametrize(
    ("line", "extra"),
    [("serve coffee", "serve"), ("pretrain a --out=b", "train"), ("export coffee --gguf=a.gguf", "gguf")],
)
def test_a_command_of_an_extra_says_how_to_install_it(installed, line, extra):
    run, _ = installed
    done = run(*line.split())
    assert (done.returncode, done.stderr.endswith(f"pip install '.[{extra}]'\n")) == (1, True), done.stderr
