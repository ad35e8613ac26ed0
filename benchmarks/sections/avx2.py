"""What most laptops have: our AVX2 kernels against a llama.cpp that was built for AVX2."""

import os
from argparse import Namespace
from unittest.mock import patch

from benchmarks import tables
from benchmarks.contest import Contest
from benchmarks.engines import llama
from benchmarks.entrants import LLAMA, OURS
from benchmarks.sections import Section
from benchmarks.worker import Worker
from benchmarks.workloads import batch_of_16, prefill, sampled
from nextword.errors import NextwordError

BUILD = (
    'CMAKE_ARGS="-DGGML_NATIVE=OFF -DGGML_AVX2=ON" pip install --target DIR --no-deps --no-cache-dir llama-cpp-python'
)


def run(contest: Contest, options: Namespace) -> Section:
    if not options.llama_avx2:
        yield f"AVX2 is skipped. To measure it, run `{BUILD}` with the installed version, and give `--llama-avx2 DIR`."
        return
    libraries = options.llama_avx2.resolve() / "llama_cpp" / "lib"
    if not libraries.is_dir():
        raise NextwordError(f"There is no {libraries}. Make it with: {BUILD}")
    # Workers inherit these. The last has NumPy measure the machine's arithmetic with AVX2 too.
    with patch.dict(os.environ, NEXTWORD_ISA="avx2", LLAMA_CPP_LIB_PATH=str(libraries), OPENBLAS_CORETYPE="Haswell"):
        with Worker() as process:
            built_for = process.run(llama.instructions)
        listed = ", ".join(sorted(built_for))
        if "AVX2" not in built_for or any(name.startswith(("AVX512", "AMX")) for name in built_for):
            raise NextwordError(f"{libraries} must have AVX2 and no AVX-512, but has {listed}. Build it with: {BUILD}")
        works = sampled(options.tokens), batch_of_16(options.tokens), prefill(options.long)
        results = contest.brief().run(dict.fromkeys(works, OURS + LLAMA))
    yield tables.summary(f"{contest.model} with AVX2 alone", results, f"This llama.cpp reports {listed}.")
