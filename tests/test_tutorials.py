"""Each tutorial's commands, as they are printed, with a tiny model in place of the published ones."""

import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.client import running_server
from nextword.cli import main
from tests.tiny import save_tiny_model

ROOT = Path(__file__).parent.parent


def small(command):
    command = re.sub(r"\b(distilgpt2|gpt1|gpt2)\b", "published", command)
    return shlex.split(re.sub(r"--steps \d+", "--steps 3", command))


@pytest.mark.parametrize("name", ["student", "researcher", "engineer"])
def test_every_command_of_a_tutorial_runs(name, tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/tutorials" / f"{name}.md").read_text(encoding="utf-8")
    for folder in "docs", "examples":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    save_tiny_model(tmp_path / "published", "gpt2")
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL):
            if block.startswith("nextword serve"):
                server = stack.enter_context(running_server(small(block)[2]))
            elif language == "python":
                exec(block.replace("http://127.0.0.1:8000", server.url), {})
                assert capsys.readouterr().out.count("{'negative': ") == 2
            else:
                for _, *arguments in map(small, block.splitlines()):
                    assert main(arguments) == 0, capsys.readouterr().err
                capsys.readouterr()


def test_every_link_in_the_docs_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
            path = page.parent / (target or page.name)
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {target}#{anchor}"
