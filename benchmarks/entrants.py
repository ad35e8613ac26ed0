"""Who takes part: an engine with its settings, under a name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.engines import Engine
from benchmarks.engines.ctranslate import CTranslate2
from benchmarks.engines.hugging_face import Transformers
from benchmarks.engines.llama import LlamaCpp
from benchmarks.engines.own import Nextword


@dataclass(frozen=True, eq=False)
class Entrant:
    label: str
    name: str  # in --engines
    make: Callable[..., Engine]
    rival_of: Entrant | None = None  # the precision of ours that a peer is like
    package: str = "nextword"
    most_calls: int | None = None  # for each workload


HIGH = Entrant("nextword high", "high", Nextword)
FAST = Entrant("nextword fast", "fast", partial(Nextword, precision="fast"))
TRANSFORMERS = Entrant("transformers fp32", "transformers", Transformers, HIGH, "transformers")
CT2 = Entrant("CTranslate2 fp32", "ct2-fp32", partial(CTranslate2, compute_type="float32"), HIGH, "ctranslate2")
CT2_INT8 = Entrant("CTranslate2 int8", "ct2-int8", partial(CTranslate2, compute_type="int8"), FAST, "ctranslate2")
F16 = Entrant("llama.cpp F16", "llama-f16", partial(LlamaCpp, dtype="f16"), HIGH, "llama_cpp")
Q8 = Entrant("llama.cpp Q8_0", "llama-q8", partial(LlamaCpp, dtype="q8_0"), FAST, "llama_cpp")

OURS, LLAMA, CTRANSLATE = [HIGH, FAST], [F16, Q8], [CT2, CT2_INT8]
EVERYONE = [*OURS, TRANSFORMERS, *CTRANSLATE, *LLAMA]
