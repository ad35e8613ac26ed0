"""Each limit in docs/limits.md is passed at its stated size, under a cap on memory and time, and must be refused."""

import gzip
import json
import re
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
from fastapi.testclient import TestClient
from safetensors.numpy import load_file, save_file

import nextword
from nextword import Beam, Exhaustive, Limits, NextwordError, Speculative
from nextword.cli.inputs import read_prompts
from nextword.recipes import Recipe
from nextword.server.app import create_app
from nextword.server.served import Served
from nextword.text.examples import read_examples
from nextword.text.sandbox import sandbox
from nextword.train.tuning_recipe import TuningRecipe
from tests.tiny import save_tiny_model

MORE_BYTES, CPU_SECONDS = 2**30, 20
PAGE = (Path(__file__).parent.parent / "docs/limits.md").read_text(encoding="utf-8")
ROWS = {what: most for what, most in re.findall(r"^\| (.*?) \| (.*?) \|", PAGE, re.M) if what != "What"}
STORED = Path(__file__).parent / "stored"
MODEL = nextword.load("coffee")
HTTP = TestClient(create_app(Served(MODEL)), base_url="http://localhost")
SEEDED = {"prompt": "I", "seed": 1, "max_new_tokens": 1}
SEARCH = {"prompt": "I", "method": "beam", "width": 1, "max_new_tokens": 1}
USER = {"role": "user", "content": "I"}
MIB = 2**20


def row(what):
    """The row of that name, or else the only one that starts so."""
    [name] = [what] if what in ROWS else [name for name in ROWS if name.startswith(what)]
    return name


def stated(what):
    number, unit = re.match(r"±?([\d,]*\d)( MiB)?", ROWS[row(what)]).groups()
    return int(number.replace(",", "")) * (MIB if unit else 1)


@pytest.fixture(scope="module")
def long_sighted(tmp_path_factory):
    """Its 16 heads would fill 4 GiB with their attention over a whole context."""
    folder = tmp_path_factory.mktemp("model")
    save_tiny_model(folder, "gpt2", n_positions=8192, n_embd=16, n_head=8)
    return nextword.load(folder, precision="full")


@pytest.fixture
def capped(long_sighted, tmp_path, monkeypatch):
    """Only Linux enforces a cap on the address space. The model comes first, as it may have kernels to compile."""
    monkeypatch.chdir(tmp_path)
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"It took over {CPU_SECONDS} s of CPU time"))
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MORE_BYTES, before[1]))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)
    resource.setrlimit(resource.RLIMIT_AS, before)
    signal.signal(signal.SIGPROF, handler)


pytestmark = pytest.mark.usefixtures("capped")


def words(count):
    return list(map(str, range(count)))


def too_long():
    return "a " * 5_000_000 + "a"


def saved(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def blank(name, size):
    with Path(name).open("wb") as file:
        file.truncate(size)
    return Path(name)


def labelled(name, content):
    return read_examples(saved(name, content), "classify")


def classes(count, rows_each):
    return labelled("a.csv", "text,label\n" + "".join(f"a text,c{n}\n" for n in range(count)) * rows_each)


def unpacking_to(mebibytes):
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book, book.open("a", "w") as member:
        for _ in range(mebibytes):
            member.write(bytes(MIB))
    return Path("a.xlsx")


def from_stdin(path):
    with path.open() as file, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", file)
        read_prompts("-", None, None)


def model_with(weight=0.0, **settings):
    folder = Path(shutil.copytree(STORED / "pretrained", "model"))
    saved(folder / "config.json", json.dumps(json.loads((folder / "config.json").read_bytes()) | settings))
    tensors = {name: values + weight for name, values in load_file(folder / "model.safetensors").items()}
    save_file(tensors, folder / "model.safetensors")
    return folder


WHOLE, NESTING, TEMPLATE = "A file or stdin", "JSON nesting", "One rendering"
INPUTS = [
    (WHOLE, "256 MiB", lambda _: read_prompts(None, blank("a.txt", 256 * MIB + 1), None)),
    (WHOLE, "256 MiB", lambda _: from_stdin(blank("a.txt", 256 * MIB + 1))),
    (WHOLE, "256 MiB", lambda _: nextword.load(blank("a.json", 256 * MIB + 1))),
    (WHOLE, "256 MiB", lambda _: read_examples(blank("a.csv", 256 * MIB + 1), "classify")),
    (WHOLE, "256 MiB", lambda _: read_examples(unpacking_to(257), "classify")),
    (WHOLE, "256 MiB", lambda _: nextword.evaluate(MODEL, saved("a.jsonl.gz", gzip.compress(b"a" * MIB) * 257))),
    ("Columns", "2,000", lambda _: labelled("a.csv", (",".join(words(2001)) + "\n") * 3)),
    ("Columns", "2,000", lambda _: labelled("a.jsonl", "\n".join(json.dumps({name: "a"}) for name in words(2001)))),
    ("Cells", "20,000,000", lambda _: labelled("a.csv", "text,label\n" + "a,b\n" * 10_000_000)),
    ("Cells", "20,000,000", lambda _: labelled("a.jsonl", "".join(f'{{"{n % 2000}": 1}}\n' for n in range(10_001)))),
    (NESTING, "32", lambda _: labelled("a.jsonl", '{"a": ' * 33 + "1" + "}" * 33)),
    (NESTING, "32", lambda _: labelled("a.json", "[" * 10_000_000)),
    (NESTING, "1,000", lambda _: labelled("a.jsonl", json.dumps({"a" * 1001: "b"}))),
    ("Classes", "2,000", lambda _: classes(2001, 2)),
    ("Classes", "three for every four", lambda _: classes(21, 1)),
    ("A JSON file of settings", "64 MiB", lambda _: nextword.info(blank("config.json", 64 * MIB + 1).parent)),
    ("A size in `config.json`", "2^31 - 1", lambda _: nextword.load(model_with(vocab_size=2**31))),
    ("The size of a weight", "1e+12", lambda _: nextword.load(model_with(weight=1.01e12))),
    (
        "A table model",
        "100,000",
        lambda _: nextword.load(saved("a.json", json.dumps({"vocabulary": words(100_001), "next": {}}))),
    ),
    ("A table model", "4,096", lambda _: MODEL.generate("I " * 4097)),
    (TEMPLATE, "2 seconds", lambda _: sandbox.render("{{ 9 ** (9 ** 9) }}", {})),
    (TEMPLATE, "256 MiB", lambda _: sandbox.render("{{ ['a' * 2**28, range(9) | list * 2**23] | length }}", {})),
    (TEMPLATE, "100,008", lambda _: sandbox.render("{{ 'a' * 100_009 }}", {})),
    ("Characters in one text", "10,000,000", lambda model: model.generate(too_long() * 20, truncate=True)),
    ("Characters in one text", "10,000,000", lambda model: model.score("a", context=too_long()[1:])),
    ("Characters in one text", "10,000,000", lambda model: model.embed(too_long())),
    ("Characters in one text", "10,000,000", lambda model: model.predict(too_long(), labels="a,b")),
    ("Characters in one text", "10,000,000", lambda _: nextword.load(STORED / "tuned").predict(too_long())),
    ("A prompt", "8,192", lambda model: model.generate([1] * 8193)),
    ("A prompt", "8,192", lambda model: model.embed([1] * 8193)),
    ("The result of `model.attention`", "2 GiB", lambda model: model.attention([1] * 8192)),
    ("Parameters", "GB of memory", lambda _: nextword.pretrain(STORED / "corpus.txt", "out", layers=1024, width=65536)),
]
SETTINGS = [
    ("`--threads`", lambda n: nextword.load("coffee", threads=n)),
    ("`--threads`", lambda n: nextword.pretrain("absent", "absent", threads=n)),
    ("`--samples`", lambda n: MODEL.generate(samples=n)),
    ("`--samples` of `compare`", lambda n: nextword.compare(MODEL, "I", samples=n)),
    ("`--alternatives`", lambda n: MODEL.generate(alternatives=n)),
    ("`--stop` strings", lambda n: MODEL.generate(stop=words(n))),
    ("Characters in a stop string", lambda n: MODEL.generate(stop="a" * n)),
    ("`--beams`", Beam),
    ("`--length-penalty`", Exhaustive),
    ("`--budget`", lambda n: Exhaustive(budget=n)),
    ("`--lookahead`", lambda n: Speculative("lookup", lookahead=n)),
    ("A bias or a penalty", lambda n: MODEL.generate(logit_bias={0: n})),
    ("A bias or a penalty", lambda n: MODEL.generate(presence_penalty=-n)),
    ("`--labels`, or choices for a question", lambda n: MODEL.predict("I", labels=words(n))),
    ("`--labels`, or choices for a question", lambda n: MODEL.predict("I", choices=words(n))),
    ("`--shots`", lambda n: MODEL.predict("I", examples=STORED / "rows.csv", shots=n)),
    ("`--vocab-size`", lambda n: nextword.train_tokenizer("absent", "absent", vocab_size=n)),
    ("`--layers`, `--heads`, `--lora-rank`", lambda n: Recipe(layers=n)),
    ("`--layers`, `--heads`, `--lora-rank`", lambda n: Recipe(heads=n)),
    ("`--layers`, `--heads`, `--lora-rank`", lambda n: TuningRecipe(lora_rank=n)),
    ("`--width`", lambda n: Recipe(width=n)),
    ("`--context`, `--batch-size`", lambda n: Recipe(context=n)),
    ("`--context`, `--batch-size`", lambda n: Recipe(batch_size=n)),
    ("`--seed`", lambda n: Recipe(seed=n)),
]
REQUESTS = [
    ("A body", "v1/completions", lambda n: {"prompt": "I" * n}),
    ("Characters in a text or a conversation", "v1/completions", lambda n: {"prompt": "I" * n}),
    (
        "Characters in a text or a conversation",
        "v1/chat/completions",
        lambda n: {"messages": [USER, USER | {"content": "I" * (n - 1)}]},
    ),
    ("Messages in a conversation", "v1/chat/completions", lambda n: {"messages": [USER] * n}),
    ("Prompts × `n` or `best_of`", "v1/completions", lambda n: {"best_of": n}),
    ("Prompts × `n` or `best_of`", "v1/chat/completions", lambda n: {"messages": [USER], "n": n}),
    ("`beams`", "v1/completions", lambda n: {"beams": n}),
    ("`budget`", "v1/completions", lambda n: {"exhaustive": True, "budget": n}),
    ("`logprobs`, `top_logprobs`", "v1/completions", lambda n: {"logprobs": n}),
    ("`logprobs`, `top_logprobs`", "v1/chat/completions", lambda n: {"messages": [USER], "top_logprobs": n}),
    ("Texts to embed, or texts × answers to predict", "v1/embeddings", lambda n: {"input": words(n)}),
    (
        "`{text}` and `{pair}` in a `template`",
        "v1/predictions",
        lambda n: {"text": "I", "labels": "a,b", "template": "{text}" * n},
    ),
    (
        "What a prediction's texts share",
        "v1/predictions",
        lambda n: {"text": ["I"] * 64, "labels": "I,like", "template": "I" * (n // 64)},
    ),
    ("Entries in `logit_bias`", "v1/completions", lambda n: {"logit_bias": dict.fromkeys(words(n), 1)}),
    ("Characters in a text", "explorer/tokens", lambda n: {"prompt": "I" * n}),
    ("Tokens in a text", "explorer/tokens", lambda n: {"prompt": "I " * n}),
    ("New tokens in Write", "explorer/write", lambda n: SEEDED | {"max_new_tokens": n}),
    (
        "New tokens in Speculation, and in Human or model",
        "explorer/speculate",
        lambda n: SEEDED | {"draft": "lookup", "lookahead": 1, "max_new_tokens": n},
    ),
    (
        "New tokens in Speculation, and in Human or model",
        "explorer/human",
        lambda n: {"text": "I", "start": 0, "seed": 1, "max_new_tokens": n},
    ),
    (
        "New tokens in Strategies, and in Expert and amateur",
        "explorer/compare",
        lambda n: SEEDED | {"max_new_tokens": n},
    ),
    (
        "New tokens in Strategies, and in Expert and amateur",
        "explorer/contrast",
        lambda n: {"prompt": "I", "alpha": 0.1, "max_new_tokens": n},
    ),
    ("New tokens in Search tree", "explorer/search", lambda n: SEARCH | {"max_new_tokens": n}),
    ("Beams in Search tree", "explorer/search", lambda n: SEARCH | {"width": n}),
    (
        "Model calls in Search tree",
        "explorer/search",
        lambda _: SEARCH | {"prompt": "water", "method": "exhaustive", "max_new_tokens": 12},
    ),
    ("Guesses a pass in Speculation", "explorer/speculate", lambda n: SEEDED | {"draft": "lookup", "lookahead": n}),
]
# Where passing a limit takes a crowd or a long wait, the server's tests pass a lower one.
DEFAULTS = {
    "Requests, running or queued": Limits.requests,
    "Seconds for a body to arrive": Limits.body_seconds,
}


@pytest.mark.parametrize(("what", "named", "call"), INPUTS, ids=[case[0] for case in INPUTS])
def test_an_input_past_its_limit_is_refused_with_that_limit(long_sighted, what, named, call):
    with pytest.raises(NextwordError) as refusal:
        call(long_sighted)
    assert named.replace(",", "") in str(refusal.value).replace(",", "")


@pytest.mark.parametrize(("what", "call"), SETTINGS)
def test_a_setting_past_its_limit_is_refused_with_that_limit(what, call):
    with pytest.raises(NextwordError, match=rf"to {stated(what):,}\b"):
        call(stated(what) + 1)


@pytest.mark.parametrize(("what", "path", "body"), REQUESTS)
def test_a_request_past_a_limit_is_refused_with_that_limit(what, path, body):
    response = HTTP.post(path, json=body(stated(what) + 1))
    assert response.status_code == (413 if what == "A body" else 400)
    assert str(stated(what)) in re.findall(r"\d+", response.json()["error"]["message"].replace(",", ""))


def test_the_servers_defaults_are_those_that_are_stated():
    assert {what: stated(what) for what in DEFAULTS} == DEFAULTS


def test_every_stated_limit_is_tried_here():
    assert {row(what) for what, *_ in INPUTS + SETTINGS + REQUESTS} | DEFAULTS.keys() == ROWS.keys()
