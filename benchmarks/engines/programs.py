"""Whole programs, timed from their start to their exit."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from benchmarks import convert
from benchmarks.engines import Engine
from benchmarks.workloads import Workload

_SCRIPT = """
import sys, torch, transformers
path, prompt, new, top_p, threads = sys.argv[1:]
torch.set_num_threads(int(threads))
tokenizer = transformers.AutoTokenizer.from_pretrained(path)
model = transformers.AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32)
options = dict(max_new_tokens=int(new), min_new_tokens=int(new), do_sample=True, top_k=0, top_p=float(top_p))
print(tokenizer.decode(model.generate(**tokenizer(prompt, return_tensors="pt"), **options)[0]))
"""


class Program(Engine):
    def __init__(self, model: str, threads: int) -> None:
        self.model, self.threads = model, threads
        self.folder, self.scratch = convert.folder(model), tempfile.TemporaryDirectory()

    def run(self, *arguments: object) -> str:
        """Returns what it printed."""
        log = Path(self.scratch.name, "log")
        with (
            log.open("wb") as stderr,
            subprocess.Popen(list(map(str, arguments)), stdout=subprocess.PIPE, stderr=stderr) as process,
        ):
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{arguments[0]} failed:\n{log.read_text(errors='replace')}")
        self.peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return output.decode()


class Command(Program):
    def generate(self, texts: list[str], work: Workload) -> list[str]:
        command = [Path(sysconfig.get_path("scripts"), "nextword"), "generate", self.model, "--threads", self.threads]
        command += ["--max-new-tokens", work.new_tokens, "--min-new-tokens", work.new_tokens, "--seed", work.seed]
        command += ["--top-p", work.top_p] if work.top_p else ["--temperature", 1]
        if len(texts) == 1:
            return [self.run(*command, *texts).removesuffix("\n")]
        (file := Path(self.scratch.name, "prompts.txt")).write_text("\n".join(texts), encoding="utf-8")
        return [json.loads(line)["text"] for line in self.run(*command, "--prompts", file, "--json").splitlines()]


class Script(Program):
    """The few lines that a user of transformers would write. It gets a folder, which spares it the hub."""

    def generate(self, texts: list[str], work: Workload) -> list[str]:
        return [self.run(sys.executable, "-c", _SCRIPT, self.folder, *texts, work.new_tokens, work.top_p, self.threads)]
