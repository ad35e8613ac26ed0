"""The instruction sets that the kernels are compiled for, and which of them this CPU runs."""

import functools
import os
from contextlib import suppress
from dataclasses import dataclass

import llvmlite.binding as llvm
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from nextword.errors import NextwordError


@dataclass(frozen=True)
class InstructionSet:
    """All that the kernels need to know of a CPU."""

    name: str
    register_lanes: int  # 32-bit lanes in one register
    lanes: int  # in one kernel vector: as many registers as leave room for a tile of six rows
    needs: frozenset[str] = frozenset()  # LLVM's names for features
    dot16: str = ""  # the intrinsic that adds up pairs of 16-bit products; without one, LLVM finds a way
    dot8: str = ""  # and fours of 8-bit products; without one, they would be no faster and are not used
    byte_offset: int = 0  # added to each 8-bit weight, where `dot8` takes them unsigned

    @property
    def is_cramped(self) -> bool:
        """With only 16 vector registers, a tile fits just as it is written."""
        return self.register_lanes == 8


_AVX512, _AVX2 = frozenset({"avx512f", "avx512bw", "avx512dq", "avx512vl"}), frozenset({"avx2", "fma"})
_PAIRS_512, _PAIRS_256 = "llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx2.pmadd.wd"

INSTRUCTION_SETS = {
    isa.name: isa
    for isa in (
        InstructionSet("avx512vnni", 16, 64, _AVX512 | {"avx512vnni"}, _PAIRS_512, "llvm.x86.avx512.vpdpbusd.512", 128),
        InstructionSet("avx512", 16, 64, _AVX512, _PAIRS_512),
        InstructionSet("avxvnni", 8, 16, _AVX2 | {"avxvnni"}, _PAIRS_256, "llvm.x86.avx512.vpdpbusd.256", 128),
        InstructionSet("avx2", 8, 16, _AVX2, _PAIRS_256),
        InstructionSet("neon", 4, 16, frozenset({"neon", "dotprod"}), dot8="llvm.aarch64.neon.sdot.v4i32.v16i8"),
        InstructionSet("portable", 4, 16),
    )
}


@functools.cache
def _host_features() -> dict[str, bool]:
    # LLVM does not report Arm's dot products, but NumPy looks for them on every system.
    features = dict.fromkeys(("neon", "dotprod"), True) if __cpu_features__.get("ASIMDDP") else {}
    with suppress(RuntimeError):  # where LLVM cannot list them, the CPU's name implies them
        features |= llvm.get_host_cpu_features()
    return features


def available() -> list[InstructionSet]:
    """Those that this CPU runs, best first."""
    return [isa for isa in INSTRUCTION_SETS.values() if all(_host_features().get(need) for need in isa.needs)]


def chosen() -> InstructionSet:
    """The best one, unless NEXTWORD_ISA names another."""
    runnable = {isa.name: isa for isa in available()}
    name = os.environ.get("NEXTWORD_ISA") or next(iter(runnable))
    if name not in runnable:
        raise NextwordError(f"NEXTWORD_ISA is {name!r}, but this CPU runs only: {', '.join(runnable)}.")
    return runnable[name]


def target(isa: InstructionSet) -> tuple[str, str]:
    """The LLVM CPU name and features to compile for."""
    if isa != available()[0]:  # the plainest CPU of its kind, so that a better one can test what that would run
        return "generic", ",".join(f"+{need}" for need in sorted(isa.needs))
    features = sorted(("+" if present else "-") + name for name, present in _host_features().items())
    return llvm.get_host_cpu_name(), ",".join(features)
