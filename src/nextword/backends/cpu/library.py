"""The compiled kernels: built once for each CPU and version of the code, then loaded from the store."""

import ctypes
import functools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from nextword import store
from nextword.backends.cpu import isa
from nextword.backends.cpu.isa import InstructionSet
from nextword.decoding.seam import LEADS, MASSES, PLACES, SUMMARY, TEAMS
from nextword.progress import working


@functools.cache
def code_version() -> str:
    """Changes with any file of the CPU backend, and with the constants that its kernels take from elsewhere."""
    return store.digest(
        TEAMS,
        SUMMARY,
        MASSES,
        LEADS,
        PLACES,
        *(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))),
    )


def target_machine(instructions: InstructionSet) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = isa.target(instructions)
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"  # as Numba's own JIT has it
    return target.create_target_machine(cpu, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)


def _compile(instructions: InstructionSet) -> store.Contents:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | {
        "NEXTWORD_ISA": instructions.name,
        "NUMBA_OPT": "0",  # the whole program is optimised once, at the end
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    with working("Compiling the kernels for this CPU (once)"):
        command = [sys.executable, "-P", "-m", "nextword.backends.cpu.compiler"]
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"The kernels did not compile:\n{done.stderr.decode(errors='replace')}")
    return {"object": np.frombuffer(done.stdout, np.uint8)}


class Library:
    """The kernels' two entry points. ctypes releases the interpreter's lock while they run."""

    def __init__(self, instructions: InstructionSet) -> None:
        version = store.digest(code_version(), llvmlite.__version__, llvm.get_process_triple())
        subject = store.digest(*isa.target(instructions))
        entry = store.Entry("kernels", instructions.name, subject, version)
        code = store.fetch(entry, lambda: _compile(instructions))["object"].tobytes()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(instructions))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        address = self._engine.get_function_address
        self.lead = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(address("nextword_lead"))
        self.assist = ctypes.CFUNCTYPE(None, ctypes.c_int64)(address("nextword_assist"))


load_library = functools.cache(Library)
