"""Soak `nextword serve` in good and bad requests.

Usage: python -m benchmarks.serving [--model MODEL] [--clients N] [--seconds X]
"""

import argparse
import asyncio
import json
import random
import time
from collections import Counter

import psutil

import nextword
from benchmarks.client import post, running_server

MALFORMED = [
    b"",
    b"{",
    b"[]",
    b"\xff\xfe",
    b"[" * 50_000,
    b'{"prompt": "\\ud800"}',
    b'{"prompt": [1, -1]}',
    b'{"prompt": [[1], "a", 2.5]}',
    b'{"prompt": "a", "temperature": NaN}',
    b'{"prompt": "a", "max_tokens": "many"}',
    b'{"prompt": "a", "n": 1000000000}',
    b'{"prompt": "a", "logit_bias": {"x": 1}}',
    b'{"prompt": "a", "draft": "some/model"}',
    b'{"prompt": "a", "model": "../model"}',
    json.dumps({"prompt": "many words " * 5000}).encode(),
    json.dumps({"prompt": "a" * 2**21}).encode(),
]


def soak_cases(model, rng, count):
    """Requests, each with the text that it gets alone."""
    strategies = [({}, nextword.Sample()), ({"temperature": 0}, nextword.Greedy()), ({"beams": 3}, nextword.Beam(3))]
    for seed in range(count):
        prompt = rng.choices(range(model.vocabulary), k=rng.randint(1, min(100, model.context // 2)))
        (fields, strategy), tokens = rng.choice(strategies), rng.randint(1, 40)
        text = model.generate(prompt, strategy=strategy, seed=seed, max_new_tokens=tokens).text
        yield fields | {"prompt": prompt, "seed": seed, "max_tokens": tokens, "logprobs": rng.choice([None, 2])}, text


async def soak_client(server, cases, rng, outcomes, deadline):
    while time.monotonic() < deadline:
        kind = rng.choices(["good", "hang-up", "malformed"], [3, 1, 1])[0]
        body, text = rng.choice(cases)
        body = rng.choice(MALFORMED) if kind == "malformed" else body | {"stream": rng.random() < 0.5}
        try:
            reply = await asyncio.wait_for(post(server, body), rng.uniform(0, 0.5) if kind == "hang-up" else 60)
        except TimeoutError:
            outcomes["hung up" if kind == "hang-up" else "WRONG: no answer"] += 1
            continue
        except Exception as error:
            outcomes[f"WRONG: {error!r}"] += 1
            continue
        if reply.status == 200:
            outcomes["right text" if kind != "malformed" and reply.text == text else "WRONG: text"] += 1
            continue
        fair = (429, 503, 400, 404, 413) if kind == "malformed" else (429, 503)
        clean = reply.status in fair and json.loads(reply.body)["error"]["message"]
        outcomes[str(reply.status) if clean else f"WRONG: {reply.status}"] += 1
        if reply.status == 429:
            await asyncio.sleep(rng.random())


async def soak(model, server, clients, seconds):
    """The count of each outcome, and the server's resident MiB at ten even times."""
    cases, outcomes, memory = list(soak_cases(model, random.Random(0), 300)), Counter(), []
    deadline = time.monotonic() + seconds
    crowd = asyncio.gather(*(soak_client(server, cases, random.Random(n), outcomes, deadline) for n in range(clients)))
    for _ in range(10):
        await asyncio.sleep(seconds / 10)
        memory.append(round(psutil.Process(server.process.pid).memory_info().rss / 2**20))
    await crowd
    for line in server.log.read_text().partition("stops it.\n")[2].splitlines():
        outcomes[f"WRONG: logged {line}"] += 1
    return outcomes, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=300)
    options = parser.parse_args()
    model = nextword.load(options.model, threads=options.threads)
    with running_server(options.model, "--threads", options.threads) as server:
        outcomes, memory = asyncio.run(soak(model, server, options.clients, options.seconds))
    print(f"Outcomes: {dict(outcomes.most_common())}\nResident MiB at each tenth of the time: {memory}")
    raise SystemExit(any(outcome.startswith("WRONG") for outcome in outcomes))


if __name__ == "__main__":
    main()
