"""What `import nextword` shows, to a program and to a type checker."""

import subprocess
import sys

import pytest

import nextword


def test_nothing_is_imported_until_a_public_name_is_used():
    code = """
import sys, nextword
from nextword import store
assert not hasattr(nextword, "__wrapped__")
assert not {"nextword.api", "nextword.decoding", "nextword.server"} & sys.modules.keys()
from nextword import *
assert load is nextword.api.model.load
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False).stderr == ""


def test_the_public_names_are_listed_and_no_other_is_found():
    assert {"load", "Beam", "NextwordError"} < set(nextword.__all__) < set(dir(nextword))
    assert all(getattr(nextword, name).__module__.startswith("nextword.") for name in nextword.__all__)
    assert not any(hasattr(nextword, name) for name in ("lode", "", "no.such"))


@pytest.mark.slow
def test_a_strict_type_checker_sees_each_public_name_and_no_other(tmp_path):
    code = "import nextword\n" + "".join(f"nextword.{name}\n" for name in [*nextword.__all__, "lode"])
    (program := tmp_path / "program.py").write_text(code)
    report, _, _ = pytest.importorskip("mypy.api").run(["--strict", str(program)])
    [error] = [line for line in report.splitlines() if ": error:" in line]
    assert 'no attribute "lode"' in error
