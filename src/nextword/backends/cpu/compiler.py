"""Compile the kernels to an object file, which is written to stdout.

This runs as a process of its own. A program that only runs the kernels therefore never imports Numba, which would
take half a second and 100 MB, and shares no settings, cache or thread pool with a program's own use of it.
"""

import sys

import llvmlite.binding as llvm
import numba

from nextword.backends.cpu.kernels import forward
from nextword.backends.cpu.kernels.language import ISA
from nextword.backends.cpu.library import target_machine


def compile_kernels() -> bytes:
    module = llvm.parse_assembly("")
    entries = {}
    for entry in (forward.lead, forward.assist):
        signature = numba.void(*[numba.int64] * entry.__code__.co_argcount)
        compiled = numba.cfunc(signature, error_model="numpy")(entry)
        module.link_in(llvm.parse_assembly(compiled.inspect_llvm()))
        entries[compiled.native_name] = f"nextword_{entry.__name__}"

    # With all else private, LLVM can see that no kernel raises, and drops Numba's calls into Python.
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name in entries:
            symbol.name = entries[symbol.name]
        elif not symbol.is_declaration:
            symbol.linkage = "internal"

    # LLVM's scheduler hoists a tile's loads until its sums no longer fit in the registers.
    llvm.set_option("nextword", "-enable-misched=false")
    machine = target_machine(ISA)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    needed = {function.name for function in module.functions if function.is_declaration}
    if missing := sorted(name for name in needed if not name.startswith("llvm.")):
        raise RuntimeError(f"The kernels call {missing}, which will not be there when they run.")
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    sys.stdout.buffer.write(compile_kernels())
