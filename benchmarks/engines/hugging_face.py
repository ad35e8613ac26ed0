"""transformers in fp32, on batches that need no padding."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer

from benchmarks import convert
from benchmarks.engines import Engine
from benchmarks.workloads import Workload
from nextword.checkpoint import open_checkpoint
from nextword.text.tasks import read_tuning

BATCH = 32  # texts to score, embed or classify in one pass


class Transformers(Engine):
    def __init__(self, model: str, threads: int) -> None:
        import torch
        import transformers

        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = convert.folder(model)
        self.torch = torch
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
        self.start = self.model.generation_config.bos_token_id or 0
        self.tuning, self.head = read_tuning(folder), open_checkpoint(model).weights().task_head()

    def generate(self, texts: list[str], work: Workload) -> list[str]:
        self.torch.manual_seed(work.seed)
        ids = self.torch.tensor(self._encode(texts))
        sampling = {"top_k": 0, "top_p": work.top_p or 1.0, "temperature": 1.0} if work.sample else {}
        with self.torch.inference_mode():
            new = self.model.generate(
                ids,
                attention_mask=self.torch.ones_like(ids),
                max_new_tokens=work.new_tokens,
                min_new_tokens=work.new_tokens,
                do_sample=work.sample,
                num_beams=work.beams,
                **sampling,
            )[:, ids.shape[1] :]
        work.check(new.numel())
        return self.tokenizer.decode_batch(new.tolist())

    def score(self, texts: list[str], work: Workload) -> np.ndarray:
        rows = [[self.start, *ids] for ids in self._encode(texts)]
        return self._batched(rows, lambda ids: self._logprobs(ids, work.prompt_tokens).mean(dim=1))

    def evaluate(self, texts: list[str], work: Workload) -> float:
        ids, context = [self.start, *self.tokenize(texts, work)], self.model.config.max_position_embeddings
        ends = [1, *range(context + 1, len(ids), context // 2), len(ids)]
        windows = ((ids[max(0, end - context - 1) : end], end - scored) for scored, end in pairwise(ends))
        total = sum(self._logprobs(self.torch.tensor([window]), last).sum().item() for window, last in windows)
        return total / (len(ids) - 1)

    def embed(self, texts: list[str], work: Workload) -> np.ndarray:
        return self._batched(self._encode(texts), lambda ids: self._hidden(ids).mean(dim=1))

    def predict(self, texts: list[str], work: Workload) -> np.ndarray:
        weight, bias = map(self.torch.tensor, self.head)
        rows = [[self.tuning.start, *ids, self.tuning.end] for ids in self._encode([text.strip() for text in texts])]
        return self._batched(rows, lambda ids: (self._hidden(ids)[:, -1] @ weight.T + bias).softmax(dim=1)[:, 1])

    def tokenize(self, texts: list[str], work: Workload) -> list[int]:
        return self._encode(texts)[0]

    def logits(self, ids: list[int]) -> np.ndarray:
        return self.model(self.torch.tensor([ids])).logits[0].numpy()

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [each.ids for each in self.tokenizer.encode_batch_fast(texts)]

    def _batched(self, rows: list[list[int]], compute: Callable) -> np.ndarray:
        """Rows of one length go together."""
        results = {}
        for length in set(map(len, rows)):
            places = [at for at, row in enumerate(rows) if len(row) == length]
            batches = self.torch.tensor([rows[at] for at in places]).split(BATCH)
            results.update(zip(places, self.torch.cat(list(map(compute, batches))).numpy(), strict=True))
        return np.array([results[at] for at in range(len(rows))])

    def _hidden(self, ids):
        return self.model.base_model(ids, use_cache=False).last_hidden_state

    def _logprobs(self, ids, last: int):
        """Of the last tokens in each row."""
        logits = self.model(ids[:, :-1], use_cache=False, logits_to_keep=last).logits
        losses = self.torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), ids[:, -last:].flatten(), reduction="none"
        )
        return -losses.view(-1, last)
