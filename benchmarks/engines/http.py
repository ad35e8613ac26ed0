"""`nextword serve`, with one client for each prompt. They all ask at once, and share the server's cores."""

import asyncio
import atexit
import warnings
from contextlib import ExitStack

from benchmarks.client import post, running_server
from benchmarks.engines import Engine
from benchmarks.workloads import Workload


def completion(prompt: str, tokens: int, stream: bool, seed: int = 0) -> dict:
    return {"prompt": prompt, "max_tokens": tokens, "min_tokens": tokens, "seed": seed, "stream": stream}


class Http(Engine):
    def __init__(self, model: str, threads: int, stream: bool = False) -> None:
        stack = ExitStack()
        atexit.register(stack.close)
        self.server = stack.enter_context(running_server(model, "--threads", threads))
        self.stream, self.runner = stream, stack.enter_context(asyncio.Runner())

    def generate(self, texts: list[str], work: Workload) -> list[str]:
        async def all_at_once() -> list[str]:
            bodies = (completion(text, work.new_tokens, self.stream, work.seed) for text in texts)
            return await asyncio.gather(*map(self.ask, bodies))

        return self.runner.run(all_at_once())

    async def ask(self, body: dict) -> str:
        return (await post(self.server, body)).text


class OpenAi(Http):
    """Streams, read by OpenAI's own package."""

    def __init__(self, model: str, threads: int) -> None:
        import openai

        super().__init__(model, threads, stream=True)
        warnings.filterwarnings("ignore", "^deprecated$")  # OpenAI's own models for /v1/completions are gone
        self.model, self.client = model, openai.AsyncOpenAI(base_url=f"{self.server.url}/v1", api_key="none")

    async def ask(self, body: dict) -> str:
        extra = {"min_tokens": body.pop("min_tokens")}
        chunks = await self.client.completions.create(model=self.model, extra_body=extra, **body)
        return "".join([chunk.choices[0].text async for chunk in chunks])
