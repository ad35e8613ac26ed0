"""Each test in `test_backend.py` that takes an instruction set, run again on those of AArch64, under qemu-user."""

import inspect
import shutil

import pytest

from nextword.backends.cpu import backend, isa
from tests.backends.cpu import arm, test_backend

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which(arm.EMULATOR) and shutil.which(arm.LINKER)),
        reason=f"needs {arm.EMULATOR} and {arm.LINKER} (in Debian: qemu-user and gcc-aarch64-linux-gnu)",
    ),
]

PAIRS = [
    (cpu, name) for cpu, has in arm.CPUS.items() for name, each in isa.INSTRUCTION_SETS.items() if each.needs <= has
]


@pytest.fixture(params=PAIRS, ids="-".join, scope="module")
def instructions(request, tmp_path_factory):
    cpu, chosen = request.param[0], isa.INSTRUCTION_SETS[request.param[1]]
    team = arm.EmulatedTeam(cpu, arm.build(cpu, chosen, tmp_path_factory.mktemp("arm")))
    with team.process, pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "team", lambda *_: team)
        yield chosen


globals().update(
    (name, test)
    for name, test in vars(test_backend).items()
    if name.startswith("test_") and "instructions" in inspect.signature(test).parameters
)
