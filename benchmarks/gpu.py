"""Run the GPU's tests and benchmarks, on a model of GPT-2's size with random weights. Nothing is downloaded.

Usage: python -m benchmarks.gpu [--only tests fidelity decoding peer training] [--device cuda]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import median
from unittest.mock import patch

import numpy as np
import torch
import transformers

import nextword
from nextword.backends.torch.backend import GRAPHS_SWITCH
from nextword.nn.weights import random_model
from nextword.recipes import PRESETS
from nextword.train.hardware import hardware
from nextword.train.learner import Learner, fitting_tokens
from nextword.train.objective import NextToken
from tests.backends.test_conformance import check, oracle_logprobs
from tests.tiny import save_tiny_model

PARTS = "tests", "fidelity", "decoding", "peer", "training"
TESTS = "tests/backends/torch", "tests/backends/test_conformance.py", "tests/train"
VOCABULARY, PROMPT, NEW, TOP_P, BATCHES = 50_257, 32, 128, 0.9, (1, 16)
WARM_UPS, REPEATS, TARGET = 2, 5, 2
STRATEGIES = {  # ours, and the same in transformers
    "top-p": (nextword.Sample(top_p=TOP_P), {"do_sample": True, "top_p": TOP_P, "top_k": 0}),
    "greedy": (nextword.Greedy(), {"do_sample": False}),
}
random = np.random.default_rng(0)


def save_model(folder):
    """Fresh weights give every token nearly the same chance, so the last norm is scaled to make some stand out."""
    save_tiny_model(folder, "gpt2", vocab_size=VOCABULARY)  # for its tokenizer
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
    model.transformer.ln_f.weight.data *= 7
    model.save_pretrained(folder)
    return model


def timed(work):
    """The seconds of each call of `work`, which must wait for the device: the warm-ups, and then the others."""
    seconds = []
    for _ in range(WARM_UPS + REPEATS):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return seconds[:WARM_UPS], seconds[WARM_UPS:]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings):
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def rates(tokens, work):
    """The median tokens a second, and the cells that report it."""
    first, seconds = timed(work)
    spread = f"{tokens / max(seconds):,.0f} to {tokens / min(seconds):,.0f}"
    speed = tokens / median(seconds)
    return speed, (f"{speed:,.0f} ({spread})", f"{sum(first):.1f}")


def fidelity(oracle, folder, device):
    tokens = random.integers(VOCABULARY, size=1024).tolist()
    expected = oracle_logprobs(oracle, tokens)
    print(f"\nEntropy of a next token: {-(expected.exp() * expected).sum(-1).mean():.1f} nats")
    table("Precision", "Format", "Seconds to load", "KL from transformers on the CPU (`full`: largest error)")
    for precision in "full", "high", "fast":
        began = time.perf_counter()
        model = nextword.load(folder, precision=precision, device=device)
        seconds = time.perf_counter() - began
        row(precision, model._parts.engine.backend.dtype, f"{seconds:.1f}", f"{check(model, tokens, expected):.1e}")


def prompts(batch):
    return random.integers(VOCABULARY - 1, size=(batch, PROMPT))


def generate(model, batch, strategy):
    results = model.generate(prompts(batch).tolist(), strategy=strategy, min_new_tokens=NEW, max_new_tokens=NEW)
    assert [len(result.tokens) for result in results] == [NEW] * batch


def step_parts(model, batch, strategy):
    """Milliseconds of one step: in the backend, copying its results back (a part of that), and outside it."""
    backend, seconds = model._parts.engine.backend, []
    with patch.object(backend, "_fetch", wraps=backend._fetch) as fetch:
        generate(model, batch, strategy)
    copying = median(timed(partial(backend._fetch, *fetch.call_args.args))[1])

    def watched(segments, forward=backend.forward):
        began = time.perf_counter()
        outputs = forward(segments)
        seconds.append(time.perf_counter() - began)
        return outputs

    with patch.object(backend, "forward", watched):
        began = time.perf_counter()
        generate(model, batch, strategy)
        outside = (time.perf_counter() - began - sum(seconds)) / len(seconds)
    return [f"{1000 * part:.2f}" for part in (median(seconds), copying, outside)]


def decoding(folder, device):
    """Return the speed of each strategy and batch at the default precision."""
    table("nextword", "Batch", "Tokens a second", "Warm-up seconds", "Backend ms", "Copy ms", "Host ms")
    speeds = {}
    for precision in "high", "full":
        model = nextword.load(folder, precision=precision, device=device)
        for (label, (strategy, _)), batch in product(STRATEGIES.items(), BATCHES):
            speed, figures = rates(batch * NEW, partial(generate, model, batch, strategy))
            speeds.setdefault((label, batch), speed)
            row(f"{precision}, {label}", batch, *figures, *step_parts(model, batch, strategy))
    return speeds


def peer(folder, device):
    """Return its best speeds. With a static cache on CUDA, `generate` compiles its step into a CUDA graph by itself."""
    table("transformers, fp16", "Batch", "Tokens a second", "Warm-up seconds")

    def run(model, batch, settings):
        ids = torch.from_numpy(prompts(batch)).to(device)
        found = model.generate(
            ids, attention_mask=torch.ones_like(ids), min_new_tokens=NEW, max_new_tokens=NEW, **settings
        )
        assert found.cpu().shape == (batch, PROMPT + NEW)

    speeds = {}
    for cache, batch in product(("dynamic", "static"), BATCHES):
        torch.compiler.reset()  # or the second batch size would be compiled as a dynamic shape
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float16).to(device)
        for label, (_, settings) in STRATEGIES.items():
            speed, figures = rates(batch * NEW, partial(run, model, batch, settings | {"cache_implementation": cache}))
            speeds[label, batch] = max(speed, speeds.get((label, batch), 0))
            row(f"{label}, {cache} cache" + ", compiled" * hasattr(model, "_compiled_call"), batch, *figures)
    return speeds


def ratios(ours, theirs):
    table("Strategy", "Batch", f"nextword at `high` over transformers at its best (target: {TARGET})")
    for case, speed in ours.items():
        row(*case, f"{speed / theirs[case]:.2f}")


def training(device):
    """The steps of `pretrain --preset gpt2`, in a run too short to be compiled and in one that is long enough."""
    table("Training GPT-2", "Tokens a second", "Warm-up seconds")
    for steps in 10, 10_000:
        recipe = replace(PRESETS["gpt2"], steps=steps)
        spec, corpus = recipe.spec(VOCABULARY), random.integers(VOCABULARY, size=10**7)
        objective = NextToken(corpus, corpus, recipe.context, recipe.batch_size, 0)
        with hardware(device, None, mixed_precision=True) as found:
            room = fitting_tokens(spec, recipe.context, found) // recipe.context
            learner = Learner(random_model(spec, 0.0, 0), objective, recipe, found, room)
            label = f"{found.summary}, {room} sequences a pass" + ", compiled" * learner.compiles
            row(label, *rates(recipe.batch_size * recipe.context, partial(training_step, learner))[1])


def training_step(learner):
    assert np.isfinite(learner.backward(0, learner.objective.batch(0)) + learner.clip())
    learner.optimizers.step(0, 0.0)
    torch.get_device_module(learner.hardware.device).synchronize()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--device", choices=["cuda", "mps"], default="cuda")
    options = parser.parse_args()
    device = options.device
    if not getattr(torch, device).is_available():
        sys.exit(f"There is no {device} device here.")
    transformers.logging.set_verbosity_error()
    name = torch.cuda.get_device_name() if device == "cuda" else device
    print(f"{name}, torch {torch.__version__}, transformers {transformers.__version__}", flush=True)
    for graphs in "01" if device == "cuda" else "0":  # the benchmarks keep the last setting
        os.environ[GRAPHS_SWITCH] = graphs
        if "tests" in options.only:
            subprocess.run([sys.executable, "-m", "pytest", "-q", *TESTS, "-k", device], check=True)
    with tempfile.TemporaryDirectory() as folder:
        oracle = save_model(folder)
        benchmarks = {
            "fidelity": partial(fidelity, oracle, folder),
            "decoding": partial(decoding, folder),
            "peer": partial(peer, folder),
            "training": training,
        }
        found = {part: benchmark(device) for part, benchmark in benchmarks.items() if part in options.only}
    if {"decoding", "peer"} <= found.keys():
        ratios(found["decoding"], found["peer"])


if __name__ == "__main__":
    main()
