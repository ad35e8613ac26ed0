"""CTranslate2, in fp32 or int8."""

import os

import numpy as np
from tokenizers import Tokenizer

from benchmarks import convert
from benchmarks.engines import Engine
from benchmarks.workloads import Workload


class CTranslate2(Engine):
    def __init__(self, model: str, threads: int, compute_type: str) -> None:
        os.environ.setdefault("CT2_PACKED_GEMM", "1")  # applies where it chooses MKL, which is on Intel CPUs
        import ctranslate2

        self.seed = ctranslate2.set_random_seed
        self.tokenizer = Tokenizer.from_file(str(convert.folder(model) / "tokenizer.json"))
        self.generator = ctranslate2.Generator(
            convert.ctranslate2(model), compute_type=compute_type, intra_threads=threads
        )

    def generate(self, texts: list[str], work: Workload) -> list[str]:
        self.seed(work.seed)
        results = self.generator.generate_batch(
            [self.tokenizer.encode(text).tokens for text in texts],
            include_prompt_in_result=False,  # reads the prompt in one pass
            max_length=work.new_tokens,
            min_length=work.new_tokens,
            beam_size=work.beams,
            sampling_topk=0 if work.sample else 1,
            sampling_topp=work.top_p or 1.0,
        )
        new = [result.sequences_ids[0] for result in results]
        work.check(sum(map(len, new)))
        return self.tokenizer.decode_batch(new)

    def score(self, texts: list[str], work: Workload) -> list[float]:
        results = self.generator.score_batch([self.tokenizer.encode(text).tokens for text in texts], max_input_length=0)
        return [np.mean(result.log_probs) for result in results]

    def logits(self, ids: list[int]) -> np.ndarray:
        return np.array(self.generator.forward_batch([ids]))[0]
