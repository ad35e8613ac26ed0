"""llama.cpp through its C interface, with sampling in NumPy, since its top-p often sorts the whole vocabulary."""

import logging
import os
import re

import numpy as np
import psutil
from tokenizers import Tokenizer

from benchmarks import convert
from benchmarks.engines import Engine
from benchmarks.workloads import Workload


class LlamaCpp(Engine):
    def __init__(self, model: str, threads: int | None, dtype: str, spare: int = 0) -> None:
        import llama_cpp

        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
        llama_cpp.llama_backend_init()
        self.c = llama_cpp
        self.threads = threads or max(1, psutil.cpu_count(logical=False) - spare)  # its programs take every core
        self.tokenizer = Tokenizer.from_file(str(convert.folder(model) / "tokenizer.json"))
        parameters = llama_cpp.llama_model_default_params()
        parameters.n_gpu_layers = 0
        self.model = llama_cpp.llama_model_load_from_file(os.fsencode(path := convert.gguf(model, dtype)), parameters)
        if not self.model:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        vocabulary = llama_cpp.llama_model_get_vocab(self.model)
        self.size, self.stop = llama_cpp.llama_vocab_n_tokens(vocabulary), llama_cpp.llama_vocab_eos(vocabulary)
        self.contexts: dict[tuple[int, int, str], tuple] = {}

    def settings(self, work: Workload) -> list[str]:
        caches = [", unified cache", ", split cache"] if work.batch > 1 else [""]
        return [f"flash attention {flash}{cache}" for flash in ("on", "off") for cache in caches]

    def start(self, sequences: int, length: int) -> None:
        """An empty cache no larger than the work needs."""
        length += -length % 256  # as llama.cpp pads it
        if (key := (sequences, length, self.setting)) not in self.contexts:
            parameters = self.c.llama_context_default_params()
            parameters.n_ctx = parameters.n_batch = sequences * length
            parameters.n_seq_max = sequences
            parameters.n_threads = parameters.n_threads_batch = self.threads
            parameters.flash_attn_type = int("attention off" not in self.setting)
            parameters.kv_unified = "split" not in self.setting
            if not (context := self.c.llama_init_from_model(self.model, parameters)):
                raise RuntimeError(f"llama.cpp cannot make a context for {key}")
            self.contexts[key] = context, self.c.llama_batch_init(sequences * length, 0, 1)
        self.context, self.batch = self.contexts[key]
        self.c.llama_memory_clear(self.c.llama_get_memory(self.context), False)

    def forward(self, rows: list[list[int]], position: int, every: bool = False) -> np.ndarray:
        """Feed a row of tokens to each sequence. Returns the logits of each row's last token, or of every token."""
        batch, slot = self.batch, 0
        for sequence, row in enumerate(rows):
            for offset, token in enumerate(row):
                batch.token[slot], batch.pos[slot] = token, position + offset
                batch.n_seq_id[slot], batch.seq_id[slot][0] = 1, sequence
                batch.logits[slot] = every or offset == len(row) - 1
                slot += 1
        batch.n_tokens = slot
        if status := self.c.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        return np.ctypeslib.as_array(self.c.llama_get_logits(self.context), (slot if every else len(rows), self.size))

    def prepare(self, texts: list[str], work: Workload) -> None:
        if work.prompt_is_read:
            self.start(work.batch, work.prompt_tokens + work.new_tokens)
            self.forward([self.tokenizer.encode(text).ids[:-1] for text in texts], 0)

    def generate(self, texts: list[str], work: Workload) -> list[str]:
        random = np.random.default_rng(work.seed)
        position = work.prompt_tokens - 1 if work.prompt_is_read else 0
        rows, steps = [self.tokenizer.encode(text).ids[position:] for text in texts], []
        if not work.prompt_is_read:
            self.start(len(rows), len(rows[0]) + work.new_tokens)
        for _ in range(work.new_tokens):
            logits = self.forward(rows, position)
            logits[:, self.stop] = -np.inf
            position += len(rows[0])
            rows = [[draw(row, work.top_p, random) if work.sample else int(row.argmax())] for row in logits]
            steps.append(rows)
        return self.tokenizer.decode_batch(np.hstack(steps).tolist())

    def score(self, texts: list[str], work: Workload) -> list[float]:
        ids, total = self.tokenizer.encode(*texts).ids, 0.0
        for row, token in zip(self.logits(ids), ids[1:], strict=False):
            row -= row.max()
            total += float(row[token] - np.log(np.exp(row).sum()))
        return [total / (len(ids) - 1)]

    def logits(self, ids: list[int]) -> np.ndarray:
        self.start(1, len(ids))
        return self.forward([ids], 0, every=True)


def draw(logits: np.ndarray, top_p: float | None, random: np.random.Generator) -> int:
    """Exact sampling with no sort: draw again until the likelier tokens hold less than `top_p` of the mass."""
    weights = np.exp(logits - logits.max())
    # A running sum is serial, so take it over blocks of 256 and then within one block.
    blocks = np.add.reduceat(weights, np.arange(0, len(weights), 256)).cumsum(dtype=float)
    while True:
        start = 256 * blocks.searchsorted(random.random() * blocks[-1], "right")
        within = weights[start : start + 256].cumsum(dtype=float)
        token = start + within.searchsorted(random.random() * within[-1], "right")
        if top_p is None or (weights * (weights > weights[token])).sum() < top_p * blocks[-1]:
            return int(token)


def instructions() -> set[str]:
    """What the library was built to use, such as AVX2 and AVX512."""
    import llama_cpp

    llama_cpp.llama_backend_init()
    return set(re.findall(r"(\w+) = 1", llama_cpp.llama_print_system_info().decode()))
