"""Time nextword and its peers, and print Markdown tables. The peers come with `pip install '.[bench]'`."""

import argparse
import os
import platform
import re
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from benchmarks import targets
from benchmarks.contest import Contest
from benchmarks.entrants import EVERYONE
from benchmarks.sections import avx2, conditions, interfaces, main, models, scaling, speculative, start
from nextword.errors import NextwordError

SECTIONS = {
    section.__name__.rpartition(".")[2]: section.run
    for section in (main, models, conditions, avx2, speculative, interfaces, start, scaling)
}
MODELS = ["gpt1", "gpt2-medium", "HuggingFaceTB/SmolLM2-135M-Instruct", "tiny"]


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="Example: python -m benchmarks --sections main --engines high llama-f16 --rounds 3",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    engines, data = [entrant.name for entrant in EVERYONE], os.environ.get("NEXTWORD_DATA")
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS), metavar="NAME", help="what to measure")
    add("--engines", nargs="+", choices=engines, default=engines, metavar="NAME", help="who takes part")
    add("--model", default="gpt2", help="an alias, a Hugging Face id or a folder")
    add("--models", nargs="+", default=MODELS, metavar="MODEL", help="those of the models section")
    add("--target", default="gpt2-medium", help="the model of the speculative section")
    add("--draft", default="distilgpt2", help="its draft")
    add("--threads", type=count, default=2, help="for every engine")
    add("--rounds", type=count, default=5, help="the lesser sections have just over half as many")
    add("--tokens", type=count, default=64, help="new tokens when decoding")
    add("--long", type=count, default=512, help="tokens in prefill, score and KL; other large inputs follow it")
    add("--text", type=Path, default=data and Path(data, "books", "emma.txt"), help="where prompts come from")
    add("--llama-avx2", type=Path, metavar="DIR", help="where llama-cpp-python is installed, built for AVX2")
    options = parser.parse_args()
    if not (options.text and options.text.is_file()):
        parser.error("prompts need a book: give --text FILE, or set NEXTWORD_DATA to a folder with books/emma.txt")
    if not 2 <= options.tokens < options.long or options.long < 8:
        parser.error("--tokens must be at least 2, and --long more than that and at least 8")
    for entrant in EVERYONE:
        if entrant.name in options.engines and not find_spec(entrant.package):
            remedy = "run `pip install '.[bench]'`, or leave it out of --engines"
            parser.error(f"{entrant.name} needs {entrant.package}: {remedy}")
    return options


def heading(options: argparse.Namespace) -> str:
    versions = []
    for package in ["nextword", "transformers", "torch", "ctranslate2", "llama-cpp-python"]:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return (
        f"{cpu_name()}, threads: {options.threads}. {', '.join(versions)}.\n"
        f"Decoding adds {options.tokens} tokens to a fresh prompt of 16 from {options.text.name}. "
        "A cell is the median ± half the range, with the number of calls in brackets. "
        "A peer that is far behind another of its kind joins only every third round."
    )


def cpu_name() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        if platform.system() == "Darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def show(text: str) -> None:
    if text:
        print(text, end="\n\n", flush=True)


def report(options: argparse.Namespace) -> list[str]:
    """Print each table as soon as it is there. A section that fails does not cost the others; its name is returned."""
    contest = Contest(options.model, options.text, options.threads, options.rounds, options.engines)
    outcomes, failed = [], []
    os.environ.pop("OPENBLAS_CORETYPE", None)  # it could hold the yardstick to narrower vectors than the CPU has
    show(heading(options))
    try:
        for name in options.sections:
            began = time.monotonic()
            try:
                for part in SECTIONS[name](contest, options):
                    (show if isinstance(part, str) else outcomes.append)(part)
            except Exception as error:
                print(error if isinstance(error, NextwordError) else traceback.format_exc(), file=sys.stderr)
                failed.append(name)
            print(f"The {name} section took {time.monotonic() - began:.0f} s", file=sys.stderr)
    finally:
        show(targets.table(outcomes))
    return failed


if __name__ == "__main__" and (failed := report(read_options())):
    sys.exit(f"These sections failed: {', '.join(failed)}")
