"""Other models, against the fastest peers that can run each."""

from argparse import Namespace

from benchmarks import convert, tables
from benchmarks.contest import Contest
from benchmarks.entrants import CTRANSLATE, LLAMA, OURS, TRANSFORMERS
from benchmarks.sections import Section
from benchmarks.workloads import prefill, sampled
from nextword.checkpoint import open_checkpoint


def run(contest: Contest, options: Namespace) -> Section:
    for name in options.models:
        model = convert.tiny(contest.book) if name == "tiny" else name
        spec = open_checkpoint(model).spec
        own = contest.brief().but(model=model)
        decoders, readers = LLAMA, LLAMA + CTRANSLATE
        note = "transformers is left out, as is CTranslate2's decoding: on gpt2 they are far behind."
        if spec.family == "gpt1":
            decoders = readers = [TRANSFORMERS]
            note = (
                "Only transformers runs GPT-1, and it keeps no cache of keys and values. Prompts are counted in its "
                "tokens; nextword's tokenizer makes a few per cent fewer of them."
            )
        if name == "tiny":
            own, decoders = own.but(rounds=3 * contest.rounds), readers  # a call takes milliseconds
            note = (
                f"Our `tiny` preset, of {spec.parameters:,} parameters, after {convert.TINY_STEPS} steps on the book. "
                "It fits in the CPU's cache, so the limit, which is that of main memory, is a loose one."
            )
        room = spec.context * 15 // 16  # in case nextword's tokenizer makes more
        new, long = min(options.tokens, room - 16), min(options.long, room)
        results = own.run({sampled(new): OURS + decoders, prefill(long): OURS + readers}, kl_tokens=long)
        yield tables.summary(name, results, note)
