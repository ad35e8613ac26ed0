"""Run the kernels on an emulated AArch64 CPU. Python stays on this one, and lays each pass out in a shared file.

As a program, `python -m tests.backends.cpu.arm CPU` writes the object file that the package would compile on that CPU.
"""

import os
import runpy
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

from nextword.backends.cpu import isa
from nextword.backends.cpu.records import GROUP, SHARED_WORDS, Record, Worker

LINKER, EMULATOR, TRIPLE = "aarch64-linux-gnu-gcc", "qemu-aarch64", "aarch64-unknown-linux-gnu"
CPUS = {"cortex-a53": {"neon"}, "neoverse-n1": {"neon", "dotprod"}}  # by names that LLVM and qemu share
BASE, MEMORY_BYTES = 2**36, 2**28  # where the file lies in the emulated process

# Map the file. Then, for each pair of addresses on stdin, run a pass and echo them.
_MAIN = f"""
declare i32 @open(ptr, i32, ...)
declare i64 @mmap(i64, i64, i32, i32, i32, i64)
declare i64 @read(i32, ptr, i64)
declare i64 @write(i32, ptr, i64)
declare void @nextword_lead(i64, i64)

define i32 @main(i32 %count, ptr %arguments) {{
  %request = alloca [2 x i64]
  %first = getelementptr ptr, ptr %arguments, i64 1
  %path = load ptr, ptr %first
  %file = call i32 (ptr, i32, ...) @open(ptr %path, i32 2)  ; to read and write
  call i64 @mmap(i64 {BASE}, i64 {MEMORY_BYTES}, i32 3, i32 17, i32 %file, i64 0)  ; the same, shared and fixed
  br label %wait
wait:
  %got = call i64 @read(i32 0, ptr %request, i64 16)
  %asked = icmp eq i64 %got, 16
  br i1 %asked, label %run, label %end
run:
  %addresses = load [2 x i64], ptr %request
  %worker = extractvalue [2 x i64] %addresses, 0
  %pass = extractvalue [2 x i64] %addresses, 1
  call void @nextword_lead(i64 %worker, i64 %pass)
  call i64 @write(i32 1, ptr %request, i64 16)
  br label %wait
end:
  ret i32 0
}}
"""


def build(cpu, instructions, folder):
    """Compile and link, and return the program's path."""
    command = [sys.executable, "-m", __name__, cpu]
    environment = os.environ | {"NEXTWORD_ISA": instructions.name, "NUMBA_OPT": "0"}
    compiled = subprocess.run(command, env=environment, cwd=Path(__file__).parents[3], capture_output=True, check=False)
    assert (compiled.returncode, compiled.stderr.decode()) == (0, "")  # of an unknown CPU or feature, LLVM only warns
    (folder / "kernels.o").write_bytes(compiled.stdout)
    _add_targets()
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(codemodel="small")
    (folder / "main.o").write_bytes(machine.emit_object(llvm.parse_assembly(_MAIN)))
    subprocess.run([LINKER, "-static", "-o", "program", "main.o", "kernels.o", "-lm"], cwd=folder, check=True)
    return folder / "program"


class EmulatedTeam:
    """Stands in for `Team`, with one thread. qemu refuses any instruction that the CPU does not have."""

    def __init__(self, cpu, program):
        self._memory = np.memmap(program.with_name("memory"), np.uint8, "w+", shape=MEMORY_BYTES)
        command = [EMULATOR, "-cpu", cpu, program, self._memory.filename]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def run(self, batch):
        self._end, self._copies = 0, {}
        worker = Worker(np.zeros(SHARED_WORDS, np.int64), 0, 1, 0, np.zeros(2, np.int64))
        request = np.array([self._word(batch, worker), self._word(batch, batch)], np.int64).tobytes()
        self.process.stdin.write(request)
        assert self.process.stdout.read(len(request)) == request, f"the kernels ended with {self.process.wait()}"
        for original, copy, _ in self._copies.values():
            if original.flags.writeable:
                original[...] = copy

    def _word(self, record, field):
        """As `Record._word`, for the emulated process."""
        if isinstance(field, Record):
            return self._word(record, [getattr(field, each.name) for each in fields(field)])
        if isinstance(field, list):
            field = np.array([self._word(record, each) for each in field], np.int64)
        if not isinstance(field, np.ndarray):
            return record._word(field)
        if id(field) not in self._copies:
            copy = np.ndarray(field.shape, field.dtype, self._memory, self._end)
            copy[...] = field
            self._copies[id(field)] = field, copy, BASE + self._end
            self._end += field.nbytes + -field.nbytes % 64 + 4 * GROUP  # a workspace's buffers have a spare group
        return self._copies[id(field)][2]


def _add_targets():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _pretend_to_be(cpu):
    """Numba then compiles for that CPU too. It loads what it makes, but runs none of it."""
    _add_targets()
    features = llvm.FeatureMap(dict.fromkeys(CPUS[cpu], True))
    llvm.get_process_triple = lambda: TRIPLE
    llvm.get_host_cpu_name = lambda: cpu
    llvm.get_host_cpu_features = isa._host_features = lambda: features


if __name__ == "__main__":
    _pretend_to_be(sys.argv[1])
    runpy.run_module("nextword.backends.cpu.compiler", run_name="__main__")
