import json

import gguf
import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers, processors
from transformers.convert_slow_tokenizer import TikTokenConverter

from nextword.checkpoint import Weights, open_checkpoint
from nextword.checkpoint.gguf import export_gguf
from nextword.errors import NextwordError
from tests.damage import room_for
from tests.tiny import END, save_tiny_model

TEXT = "“Well…” she said, DON'T pay 12345 for 3 cafés 🙂!\n\n\tdef f(x):\n        return x  # it's   spaced \r\n 日本語"


def export(folder, dtype="f16"):
    export_gguf(open_checkpoint(folder), folder / "out.gguf", dtype)
    reader = gguf.GGUFReader(folder / "out.gguf")
    return {name: field.contents() for name, field in reader.fields.items()}, {t.name: t for t in reader.tensors}


def edit_tokenizer(folder, change):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    change(tokenizer)
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def as_smollm(tokenizer):
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)


def as_llama3(tokenizer):
    pattern = TikTokenConverter().pattern
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer.model.ignore_merges = True
    tokenizer.post_processor = processors.TemplateProcessing(f"{END} $A", special_tokens=[(END, 300)])


@pytest.mark.parametrize(("dtype", "error"), [("f32", 0), ("f16", 2**-11), ("q8_0", 1 / 254 + 2**-11)])
def test_gpt2_matrices_are_stored_outputs_first_within_the_rounding_of_their_type(tmp_path, dtype, error):
    model = save_tiny_model(tmp_path, "gpt2", n_embd=96)
    fields, tensors = export(tmp_path, dtype)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, 2)
    for key, parameter in model.named_parameters():
        stored = tensors.pop(names.get_name(key, try_suffixes=(".weight", ".bias")))
        expected = parameter.detach().numpy().T if ".h." in key else parameter.detach().numpy()
        assert stored.tensor_type.name == (dtype.upper() if expected.ndim == 2 and "wpe" not in key else "F32")
        found = gguf.dequantize(stored.data, stored.tensor_type)
        np.testing.assert_allclose(found, expected, rtol=0, atol=error * np.abs(expected).max())
    assert not tensors
    assert (fields["gpt2.context_length"], fields["gpt2.feed_forward_length"]) == (150, 384)


def test_llama_queries_and_keys_are_reordered_for_rotation_of_neighbours(tmp_path):
    model = save_tiny_model(tmp_path, "llama", attention_bias=True, head_dim=6, rope_theta=500.0)
    fields, tensors = export(tmp_path, "f32")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    for key, parameter in model.named_parameters():
        expected = parameter.detach().numpy()
        if "q_proj" in key or "k_proj" in key:
            expected = expected[[head + row for head in range(0, len(expected), 6) for row in (0, 3, 1, 4, 2, 5)]]
        np.testing.assert_array_equal(tensors.pop(names.get_name(key, (".weight", ".bias"))).data, expected)
    assert not tensors
    assert (fields["llama.rope.freq_base"], fields["llama.attention.head_count_kv"]) == (500, 2)


def test_rows_that_are_not_whole_blocks_stay_in_half_precision(folder):
    assert export(folder, "q8_0")[1]["token_embd.weight"].tensor_type.name == "F16"


def test_the_vocabulary_fills_the_embedding_table_and_keeps_its_special_tokens(tmp_path, folder, edit_json):
    save_tiny_model(tmp_path, "gpt2", vocab_size=303)
    (folder / "tokenizer.json").replace(tmp_path / "tokenizer.json")
    edit_json(tmp_path / "generation_config.json", bos_token_id=300, eos_token_id=[300, 9])
    templates = [{"name": "tool_use", "template": "a"}, {"name": "default", "template": "{{ messages }}"}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": templates}))
    fields = {name.removeprefix("tokenizer."): value for name, value in export(tmp_path)[0].items()}
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert fields["ggml.tokens"][:301] == [tokenizer.id_to_token(token) for token in range(301)]
    kinds = [gguf.TokenType(kind).name for kind in fields["ggml.token_type"][299:]]
    assert kinds == ["NORMAL", "CONTROL", "UNUSED", "UNUSED"]
    assert [fields[f"ggml.{kind}_token_id"] for kind in ("bos", "eos", "eot")] == [300, 9, 300]
    assert (fields["ggml.pre"], fields["ggml.add_bos_token"]) == ("gpt-2", False)
    assert fields["chat_template"] == "{{ messages }}"


@pytest.mark.parametrize(
    ("family", "overrides", "message"),
    [
        ("gpt1", {}, "GPT-1"),
        ("gpt2", {"activation_function": "relu"}, "relu"),
        ("llama", {"hidden_act": "gelu_new"}, "gelu"),
        ("gpt2", {"eos_token_id": None}, "0 stop tokens"),
    ],
)
def test_models_that_llama_cpp_would_run_differently_are_refused(tmp_path, family, overrides, message):
    save_tiny_model(tmp_path, family, **overrides)
    with pytest.raises(NextwordError, match=message):
        export(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: setattr(t, "normalizer", normalizers.NFC()), "normalizer"),
        (lambda t: setattr(t, "pre_tokenizer", pre_tokenizers.Metaspace()), "byte-level"),
        (lambda t: setattr(t, "pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True)), "byte-level"),
        (lambda t: setattr(t.model, "ignore_merges", True), "ignore_merges = true"),
        (lambda t: setattr(t, "post_processor", processors.BertProcessing((END, 300), (END, 300))), "adds more"),
        (lambda t: t.add_tokens(["one too many"]), "has id 301"),
    ],
)
def test_tokenizers_that_llama_cpp_would_run_differently_are_refused(folder, change, message):
    edit_tokenizer(folder, change)
    with pytest.raises(NextwordError, match=message):
        export(folder)


@pytest.mark.parametrize("value", [np.nan, 1e6])
def test_a_failure_part_way_leaves_nothing_behind(folder, value):
    tensors = load_file(folder / "model.safetensors")
    tensors["transformer.h.1.mlp.c_proj.weight"][0, 0] = value
    save_file(tensors, folder / "model.safetensors")
    before = set(folder.iterdir())
    with pytest.raises(NextwordError, match=r"NaN|too large for f16"):
        export(folder)
    assert set(folder.iterdir()) == before


def test_an_existing_file_is_never_overwritten_even_if_it_appears_during_the_export(folder, monkeypatch):
    read = Weights.tensor
    monkeypatch.setattr(Weights, "tensor", lambda *args: (folder / "out.gguf").write_text("mine") and read(*args))
    for _ in ("during", "before"):
        with pytest.raises(NextwordError, match="exists already"):
            export(folder)
        assert (folder / "out.gguf").read_text() == "mine"


def test_a_bad_type_and_a_missing_folder_each_get_a_message(folder):
    with pytest.raises(NextwordError, match="f32, f16, q8_0"):
        export(folder, "q4")
    with pytest.raises(NextwordError, match="Cannot write"):
        export_gguf(open_checkpoint(folder), folder / "missing" / "out.gguf")


@pytest.mark.parametrize("lacking", [1, 100, 5000, 100_000])
def test_a_disk_that_is_only_just_too_small_leaves_no_cut_off_file(tmp_path, lacking):
    save_tiny_model(tmp_path, "gpt2", n_embd=48)  # no padding follows the last tensor
    export_gguf(open_checkpoint(tmp_path), tmp_path / "whole.gguf")
    before = set(tmp_path.iterdir())
    with room_for((tmp_path / "whole.gguf").stat().st_size - lacking), pytest.raises(NextwordError, match="Make room"):
        export_gguf(open_checkpoint(tmp_path), tmp_path / "out.gguf")
    assert set(tmp_path.iterdir()) == before


def assert_llama_cpp_agrees(checkpoint, model, path, dtype, kl):
    llama_cpp = pytest.importorskip("llama_cpp")
    export_gguf(checkpoint, path, dtype)
    peer = llama_cpp.Llama(str(path), n_ctx=150, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)
    ids = Tokenizer.from_file(str(checkpoint.tokenizer_folder() / "tokenizer.json")).encode(TEXT).ids
    assert peer.tokenize(TEXT.encode()) == ids
    peer.eval(ids)
    with torch.no_grad():
        expected = model(torch.tensor([ids])).logits[0].double().log_softmax(-1)
    found = torch.tensor(peer.scores[: len(ids)]).double().log_softmax(-1)
    assert (expected.exp() * (expected - found)).sum(-1).mean() < kl
    assert (expected.max(-1).values - expected[range(len(ids)), found.argmax(-1)]).max() < 0.1  # near ties apart


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "overrides", "change"),
    [
        ("gpt2", {"tie_word_embeddings": False, "n_inner": 77}, lambda tokenizer: None),
        ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 14, "rope_theta": 500.0}, as_smollm),
        ("llama", {"tie_word_embeddings": True}, as_llama3),
    ],
)
def test_llama_cpp_agrees_with_transformers_on_every_switch_that_is_exported(tmp_path, family, overrides, change):
    model = save_tiny_model(tmp_path, family, **overrides)
    edit_tokenizer(tmp_path, change)
    assert_llama_cpp_agrees(open_checkpoint(tmp_path), model, tmp_path / "out.gguf", "f32", kl=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_llama_cpp_agrees_with_transformers_on_published_models(tmp_path, name):
    checkpoint = open_checkpoint(name)
    checkpoint.weights()
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint.tokenizer_folder(), dtype=torch.float32)
    assert_llama_cpp_agrees(checkpoint, model, tmp_path / "out.gguf", "f16", kl=1e-4)
