import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import nextword
from nextword import NextwordError
from nextword.train.learner import Learner
from nextword.train.pretraining import _prepare
from tests.tiny import FAMILIES, save_tiny_model
from tests.train.runs import SMALL, history

TEXT = "Zoë likes cold tea.\nA dog  sees the moon."
RUSSIAN = "Все счастливые семьи похожи друг на друга. " * 20


def pretrain(corpus, out, **settings):
    return nextword.pretrain(corpus, out, **SMALL | {"steps": 8} | settings)


def test_raw_text_becomes_a_model_that_speaks_its_grammar(corpus, tmp_path, capsys):
    result = pretrain(corpus, tmp_path, steps=150, tokenizer="char")
    text = nextword.load(tmp_path).generate("My aunt pai", strategy=nextword.Greedy(), max_new_tokens=10).text
    assert text in ("nts the mo", "nts cold t", "nts a boat")
    assert (result.step, len(history(tmp_path))) == (150, 150)
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert "validation loss" in capsys.readouterr().err


def test_the_validation_loss_is_transformers_loss_over_the_whole_last_tenth(corpus, tmp_path):
    result = pretrain(corpus, tmp_path, tokenizer="char", mixed_precision=False)
    text = corpus.read_text(encoding="utf-8")
    held_out = text[len(text) * 9 // 10 :]
    ids = torch.tensor([transformers.AutoTokenizer.from_pretrained(tmp_path)(held_out).input_ids])
    oracle, total = transformers.AutoModelForCausalLM.from_pretrained(tmp_path), 0.0
    for start in range(0, ids.shape[1] - 1, 24):
        window = ids[:, start : start + 25]
        total += oracle(window, labels=window).loss.item() * (window.shape[1] - 1)
    assert result.val_loss == pytest.approx(total / (len(held_out) - 1), abs=1e-5)
    assert result.bits_per_byte == pytest.approx(total / math.log(2) / len(held_out[1:].encode()), abs=1e-5)


@pytest.mark.parametrize("tokenizer", [None, "char", "a model", "a folder"])
@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_loads_the_output_and_gives_the_same_tokens_and_logits(corpus, tmp_path, family, tokenizer):
    if tokenizer == "a model":
        save_tiny_model(tokenizer := tmp_path / "other", "gpt2")
    elif tokenizer == "a folder":
        nextword.train_tokenizer([corpus], out=(tokenizer := tmp_path / "other"), vocab_size=280)
    pretrain(corpus, out := tmp_path / "out", family=family, tokenizer=tokenizer, steps=3)
    model, theirs = nextword.load(out, precision="full"), transformers.AutoTokenizer.from_pretrained(out)
    ids = model.encode(TEXT)
    assert theirs(TEXT).input_ids == ids
    assert theirs.decode(ids) == model.decode(ids) == TEXT
    assert theirs.decode(theirs.eos_token_id) == "<|endoftext|>"
    expected = transformers.AutoModelForCausalLM.from_pretrained(out)(torch.tensor([ids[:24]])).logits[0]
    assert np.abs(model.logits(ids[:24]) - expected.detach().numpy()).max() < 1e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_adapting_starts_from_the_model_and_improves_it(corpus, tmp_path, family):
    save_tiny_model(base := tmp_path / "base", family)
    result = nextword.pretrain(corpus, out := tmp_path / "out", init=base, steps=30, learning_rate=0.01, device="cpu")
    step, before = history(out, "val_loss")[0]
    assert (step, result.val_loss < before / 2) == (0, True)
    assert nextword.info(out) == nextword.info(base)
    assert nextword.tokenize(out, TEXT) == nextword.tokenize(base, TEXT)


@pytest.mark.parametrize("role", ["init", "tokenizer"])
def test_a_token_that_was_added_to_a_models_tokenizer_alone_gets_a_row(base, corpus, tmp_path, role):
    model = shutil.copytree(base("gpt2"), tmp_path / "model")
    tokenizer = tokenizers.Tokenizer.from_file(str(model / "tokenizer.json"))
    tokenizer.add_tokens(["aunt"])
    tokenizer.save(str(model / "tokenizer.json"))
    nextword.pretrain(corpus, tmp_path / "out", steps=1, device="cpu", **{role: model})
    assert nextword.tokenize(tmp_path / "out", "aunt").tokens == [301]
    assert nextword.info(tmp_path / "out").architecture["vocabulary"] == 302


def test_the_best_model_is_kept_even_if_it_is_the_first(corpus, tmp_path):
    pretrain(corpus, base := tmp_path / "base", steps=60)
    result = nextword.pretrain(corpus, tmp_path / "out", init=base, steps=4, learning_rate=1.0, device="cpu")
    assert (result.best_step, result.val_loss < history(tmp_path / "out", "val_loss")[-1][1] / 2) == (0, True)
    assert (tmp_path / "out/model.safetensors").read_bytes() == (base / "model.safetensors").read_bytes()


def test_a_time_budget_ends_the_schedule_by_the_clock(corpus, tmp_path, clock):
    assert nextword.pretrain(corpus, tmp_path, minutes=0.5, warmup_steps=2, **SMALL).step == 20
    rates = [rate for _, rate in history(tmp_path, "learning_rate")]
    assert rates[-1] < max(rates) / 10


def test_other_text_can_be_the_validation_part(corpus, tmp_path):
    (other := tmp_path / "other.txt").write_text("noom eht sees god A " * 20)
    held_out = pretrain(corpus, tmp_path / "a", steps=40, tokenizer="char").val_loss
    assert pretrain(corpus, tmp_path / "b", steps=40, tokenizer="char", eval=other).val_loss > 2 * held_out


@pytest.mark.parametrize(("preparing", "steps"), [(6, 16), (15, 10), (100, 10)])
def test_preparation_takes_at_most_half_of_the_minutes(corpus, tmp_path, monkeypatch, clock, capsys, preparing, steps):
    monkeypatch.setattr("nextword.train.pretraining._prepare", clock.slowed(_prepare, preparing))
    assert nextword.pretrain(corpus, tmp_path, minutes=0.5, **SMALL).step == steps
    assert ("85.0 s over" in capsys.readouterr().err) == (preparing == 100)


def test_a_slow_validation_takes_at_most_half_of_the_minutes(base, corpus, tmp_path, monkeypatch, clock):
    monkeypatch.setattr(Learner, "measure", clock.slowed(Learner.measure, 20))
    assert nextword.pretrain(corpus, tmp_path, init=base("gpt2"), minutes=0.5, eval_every=99, device="cpu").step == 10


def test_copies_and_validation_text_in_the_corpus_are_not_trained_on(corpus, tmp_path):
    (books := tmp_path / "books").mkdir()
    for name in "a.txt", "copy.txt":
        shutil.copy(corpus, books / name)
    assert pretrain(books, tmp_path / "a") == pretrain(corpus, tmp_path / "b")
    (other := books / "other.txt").write_text("noom eht sees god A " * 20)
    assert pretrain(books, tmp_path / "c", eval=other) == pretrain(corpus, tmp_path / "d", eval=other)
    with pytest.raises(NextwordError, match="is in the validation text"):
        pretrain(corpus, tmp_path / "e", eval=books / "copy.txt")


def test_runs_may_lie_inside_the_corpus_but_not_be_it(corpus, tmp_path):
    shutil.copy(corpus, tmp_path)
    first = pretrain(tmp_path, tmp_path / "m1")
    assert pretrain(tmp_path, tmp_path / "m2") == first
    assert pretrain(sorted(tmp_path.iterdir()), tmp_path / "m2", resume=True) == first  # as a shell's * names them
    for text, settings in (tmp_path, {}), (corpus, {"eval": tmp_path}):
        with pytest.raises(NextwordError, match="folder of text to read"):
            pretrain(text, tmp_path, **settings)


def test_bits_per_byte_counts_the_text_that_unknown_tokens_stand_for(corpus, tmp_path):
    (russian := tmp_path / "russian.txt").write_text(RUSSIAN, encoding="utf-8")
    result = pretrain(corpus, out := tmp_path / "a", tokenizer="char", eval=russian)
    assert result.bits_per_byte == pytest.approx(nextword.evaluate(out, russian, precision="full").bits_per_byte, 0.02)
    (partly := tmp_path / "partly.txt").write_text("The cat sees QQQ. " * 100)
    result = pretrain(partly, tmp_path / "b", tokenizer=out)
    assert result.bits_per_byte == pytest.approx(result.val_loss / math.log(2))  # each token is one byte


def test_a_corpus_that_is_mostly_unknown_to_the_tokenizer_is_refused(base, corpus, tmp_path):
    (russian := tmp_path / "russian.txt").write_text(RUSSIAN, encoding="utf-8")
    pretrain(corpus, tmp_path / "latin", tokenizer="char", steps=1)
    for settings in {"tokenizer": tmp_path / "latin"}, {"init": tmp_path / "latin"}, {"tokenizer": base("gpt1")}:
        with pytest.raises(NextwordError, match=r"% of .*russian\.txt is unknown to the tokenizer"):
            nextword.pretrain(russian, tmp_path / "out", steps=1, **settings)
    assert pretrain(russian, tmp_path / "out", tokenizer=base("gpt2"), steps=1).step == 1


@pytest.mark.parametrize("template", [None, "{% for m in messages %}{{ m.content }}<|endoftext|>{% endfor %}"])
def test_transformers_follows_a_copied_tokenizers_file_and_not_its_class(corpus, tmp_path, template):
    nextword.train_tokenizer([corpus], out=(given := tmp_path / "given"), vocab_size=280)
    backend, steps = tokenizers.Tokenizer.from_file(str(given / "tokenizer.json")), tokenizers.pre_tokenizers
    backend.pre_tokenizer = steps.Sequence([steps.Split("e", "isolated"), backend.pre_tokenizer])
    backend.save(str(given / "tokenizer.json"))
    settings = {"tokenizer_class": "GPT2Tokenizer", "chat_template": template}
    (given / "tokenizer_config.json").write_text(json.dumps(settings))
    pretrain(corpus, out := tmp_path / "out", tokenizer=given, steps=1)
    theirs = transformers.AutoTokenizer.from_pretrained(out)
    assert theirs(TEXT).input_ids == nextword.tokenize(out, TEXT).tokens == backend.encode(TEXT).ids
    if template:
        assert theirs.apply_chat_template([{"role": "user", "content": "Hi"}]).input_ids[-1] == theirs.eos_token_id
    else:
        assert theirs("a<|endoftext|>").input_ids == nextword.tokenize(out, "a<|endoftext|>").tokens


@pytest.mark.parametrize("family", ["gpt1", "gpt2"])
@pytest.mark.parametrize("named", ["tokenizer.json", "vocab.json", ""])
def test_a_tokenizer_is_taken_from_any_of_its_files(base, corpus, tmp_path, family, named):
    (given := tmp_path / "given").mkdir()
    if named == "tokenizer.json":
        shutil.copy(base(family) / named, given)
    else:
        tokenizers.Tokenizer.from_file(str(base(family) / "tokenizer.json")).model.save(str(given))
    pretrain(corpus, out := tmp_path / "out", tokenizer=given / named, steps=1)
    assert nextword.tokenize(out, TEXT) == nextword.tokenize(base(family), TEXT)
    plain = "the dog likes cold tea"
    assert transformers.AutoTokenizer.from_pretrained(out)(plain).input_ids == nextword.tokenize(out, plain).tokens


def test_the_automatic_size_counts_the_vocabulary_that_is_given(base, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("nextword.recipes.PARAMETERS_PER_TOKEN", 2e6 / (len(corpus.read_bytes()) / 4))
    monkeypatch.setattr("nextword.train.hardware.Hardware.flops", 1e15)
    widths = []
    for number, settings in enumerate([{}, {"tokenizer": base("gpt2")}, {"vocab_size": 301}]):
        nextword.pretrain(corpus, out := tmp_path / str(number), steps=1, batch_size=1, device="cpu", **settings)
        widths.append(nextword.info(out).architecture["width"])
    assert widths == [128, 192, 192]  # width 192 has 1.8 million parameters, and 0.4 million for its usual vocabulary


@pytest.mark.parametrize("resume", [False, True])
def test_running_out_of_memory_is_explained_and_leaves_the_folder_free(base, corpus, tmp_path, monkeypatch, resume):
    nextword.train_tokenizer([corpus], out=(given := tmp_path / "given"), vocab_size=270)
    (given / "chat_template.jinja").write_text("Hello")
    out = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "backward", lambda *_: torch.empty(2**60))
        for settings in {"init": base("gpt2")}, {"tokenizer": given}:
            with pytest.raises(NextwordError, match=r"out of memory.*--micro-batch-size or --context"):
                nextword.pretrain(corpus, out, steps=8, device="cpu", resume=resume, **settings)
    assert pretrain(corpus, out, resume=resume) == pretrain(corpus, tmp_path / "clean")
    assert sorted(path.name for path in out.iterdir()) == sorted(path.name for path in (tmp_path / "clean").iterdir())


def test_a_failed_run_does_not_give_away_a_tokenizer_that_was_there_before(corpus, tmp_path, monkeypatch):
    nextword.train_tokenizer([corpus], out=tmp_path, vocab_size=270)
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "backward", lambda *_: math.nan)
        with pytest.raises(NextwordError, match="diverged"):
            pretrain(corpus, tmp_path, tokenizer=tmp_path)
    with pytest.raises(NextwordError, match="already holds tokenizer"):
        pretrain(corpus, tmp_path)
    pretrain(corpus, tmp_path, tokenizer=tmp_path / "tokenizer.json")
    assert nextword.info(tmp_path).architecture["vocabulary"] == 270


def test_a_model_that_another_run_wrote_meanwhile_is_left_alone(corpus, tmp_path, monkeypatch):
    def overtaken(*arguments):
        (tmp_path / "model.safetensors").write_text("theirs")
        return _prepare(*arguments)

    monkeypatch.setattr("nextword.train.pretraining._prepare", overtaken)
    with pytest.raises(NextwordError, match="Another run"):
        pretrain(corpus, tmp_path)
    assert (tmp_path / "model.safetensors").read_text() == "theirs"


@pytest.mark.parametrize("resume", [False, True])
def test_a_model_is_not_adapted_into_its_own_folder(corpus, tmp_path, resume):
    pretrain(corpus, tmp_path, steps=1)
    with pytest.raises(NextwordError, match=r"is the model to start from\. Name another folder for --out\.$"):
        nextword.pretrain(corpus, tmp_path, init=tmp_path, resume=resume)


def test_a_nan_loss_is_reported_and_overwrites_nothing(corpus, tmp_path, monkeypatch):
    backward, kept = Learner.backward, {}

    def diverging(learner, step, examples):
        if step == 5:
            kept.update({path: path.read_bytes() for path in tmp_path.rglob("*.safetensors")})
            learner.model.tokens.weight.data.fill_(math.nan)
        return backward(learner, step, examples)

    monkeypatch.setattr(Learner, "backward", diverging)
    with pytest.raises(NextwordError, match=r"diverged after step 5.*best model.*lower --learning-rate"):
        pretrain(corpus, tmp_path)
    assert len(kept) == 2
    assert {path: path.read_bytes() for path in kept} == kept


def test_a_corpus_shorter_than_the_context_is_refused_and_leaves_nothing(tmp_path):
    (short := tmp_path / "short.txt").write_text("Too short.")
    with pytest.raises(NextwordError, match=r"too short.* 9 tokens.*context of 24"):
        pretrain(short, tmp_path / "out", tokenizer="char")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("resume", [False, True])
def test_a_folder_with_another_model_is_left_alone(corpus, tmp_path, resume):
    save_tiny_model(tmp_path, "gpt2")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(NextwordError, match="already holds"):
        pretrain(corpus, tmp_path, resume=resume)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_folder_with_a_tokenizer_is_used_only_with_that_tokenizer(corpus, tmp_path):
    nextword.train_tokenizer([corpus], out=tmp_path, vocab_size=270)
    with pytest.raises(NextwordError, match="already holds"):
        pretrain(corpus, tmp_path)
    pretrain(corpus, tmp_path, tokenizer=tmp_path)
    assert nextword.load(tmp_path).vocabulary == 270


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"minutes": 1}, "steps and minutes"),
        ({"preset": "huge"}, "preset must be one of tiny"),
        ({"init": "gpt2"}, "keeps its shape"),
        ({"tokenizer": "char", "vocab_size": 300}, "vocab_size is for"),
        ({"heads": 3}, "multiple of 6"),
        ({"learning_rate": math.nan}, "learning_rate must be"),
        ({"steps": 0}, "steps must be"),
        ({"device": "tpu"}, "no device 'tpu'"),
        ({"tokenizer": "chars"}, "--tokenizer takes char, .*'chars'"),
        ({"lr": 1}, "no setting 'lr'"),
        ({"layers": 1000, "width": 65_536}, "GB of memory"),
    ],
)
def test_bad_settings_are_named(corpus, tmp_path, settings, message):
    with pytest.raises(NextwordError, match=message):
        pretrain(corpus, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_the_callers_threads_and_random_state_are_left_alone(corpus, tmp_path):
    before = torch.get_num_threads(), torch.get_rng_state().tolist()
    pretrain(corpus, tmp_path, threads=before[0] + 1, dropout=0.1)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


def test_without_torch_the_message_says_how_to_install_it(corpus, tmp_path):
    program = "import sys; sys.modules['torch'] = None; from nextword.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "pretrain", str(corpus), "--out", str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "pip install '.[train]'" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
def test_the_gpt1_preset_takes_real_steps_in_8_gb(data, tmp_path):
    program = (
        "import nextword, re, sys;"
        "nextword.pretrain(sys.argv[1], sys.argv[2], preset='gpt1', tokenizer='gpt1', steps=2, device='cpu');"
        r"print(1024 * int(re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1]))"  # rusage counts pytest
    )
    command = [sys.executable, "-c", program, str(data / "books/frankenstein.txt"), str(tmp_path)]
    peak = int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(f"peak memory: {peak / 1e9:.1f} GB")
    (_, first), (_, second) = history(tmp_path)
    assert (peak < 8e9, second < first) == (True, True)
    assert nextword.info(tmp_path).parameters == 116_534_784
    assert json.loads((tmp_path / "training/run.json").read_text())["recipe"]["batch_size"] == 64
