"""From config.json to a `ModelSpec`. Defaults are transformers', and what we cannot run exactly is refused."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from nextword.checkpoint.files import read_json
from nextword.errors import NextwordError
from nextword.spec import Activation, ModelSpec

_TANH_GELUS = ["gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate"]
_OTHERS: dict[str, Activation] = {"silu": "silu", "swish": "silu", "relu": "relu"}
_ACTIVATIONS: dict[str, Activation] = {**dict.fromkeys(_TANH_GELUS, "gelu_tanh"), **_OTHERS}
_GPT1_ACTIVATIONS: dict[str, Activation] = {"gelu": "gelu_tanh", **_OTHERS}  # everywhere else "gelu" is the erf form


@dataclass(frozen=True)
class _Config:
    """Checked reading of a JSON object."""

    path: Path
    values: dict[str, Any]
    prefix: str = ""  # of a nested object

    def refuse(self, key: str, need: str) -> NoReturn:
        value = json.dumps(self.values.get(key))
        shown = value if len(value) <= 80 else f"{value[:77]}..."
        raise NextwordError(f"Cannot run {self.prefix}{key} = {shown} in {self.path}: nextword needs {need}.")

    def size(self, key: str, default: int, nullable: bool = False) -> int:
        value = self.values.get(key, default)
        if value is None and nullable:
            return default
        if type(value) is not int or not 0 < value < 2**31:
            self.refuse(key, "a whole number from 1 to 2^31 - 1")
        return value

    def number(self, key: str, default: float) -> float:
        value = self.values.get(key, default)
        if type(value) not in (int, float) or not 1e-38 <= value <= 1e38:  # it is used in fp32
            self.refuse(key, "a number from 1e-38 to 1e38")
        return float(value)

    def switch(self, key: str, default: bool) -> bool:
        value = self.values.get(key, default)
        if not isinstance(value, bool):
            self.refuse(key, "true or false")
        return value

    def choice[T](self, key: str, default: str | None, choices: dict[str, T]) -> T:
        value = self.values.get(key, default)
        if not isinstance(value, str) or value not in choices:
            self.refuse(key, f"one of {', '.join(choices)}")
        return choices[value]

    def require(self, key: str, supported: object) -> None:
        if self.values.get(key, supported) != supported:
            self.refuse(key, f"a model with {key} = {json.dumps(supported)}")

    def forbid(self, *keys: str) -> None:
        for key in keys:
            if self.values.get(key):
                self.refuse(key, f"a model without {key}")

    def spelling(self, preferred: str, other: str) -> str:
        return preferred if preferred in self.values else other


def read_spec(path: Path) -> ModelSpec:
    config = _Config(path, read_json(path))
    read = config.choice("model_type", None, {"openai-gpt": _gpt, "gpt2": _gpt, "llama": _llama})
    # auto_map names code that replaces the family's, and transformers_weights names another weights file.
    config.forbid("quantization_config", "pruned_heads", "add_cross_attention", "auto_map", "transformers_weights")
    config.require("is_causal", True)
    return read(config)


def _gpt(config: _Config) -> ModelSpec:
    first = config.values["model_type"] == "openai-gpt"
    width = config.size(config.spelling("hidden_size", "n_embd"), 768)
    heads_key = config.spelling("num_attention_heads", "n_head")
    heads = config.size(heads_key, 12)
    if width % heads:
        config.refuse(heads_key, f"a number of heads that divides the width, {width}")
    if first:
        activation = config.choice("afn", "gelu", _GPT1_ACTIVATIONS)
    else:
        activation = config.choice("activation_function", "gelu_new", _ACTIVATIONS)
        config.require("scale_attn_weights", True)
        config.forbid("scale_attn_by_inverse_layer_idx")
    return ModelSpec(
        family="gpt1" if first else "gpt2",
        vocabulary=config.size("vocab_size", 40478 if first else 50257),
        context=config.size(config.spelling("max_position_embeddings", "n_positions"), 512 if first else 1024),
        width=width,
        layers=config.size(config.spelling("num_hidden_layers", "n_layer"), 12),
        heads=heads,
        kv_heads=heads,
        head_width=width // heads,
        feed_forward_width=4 * width if first else config.size("n_inner", 4 * width, nullable=True),
        activation=activation,
        post_norm=first,
        norm_epsilon=config.number("layer_norm_epsilon", 1e-5),
        tied_head=config.switch("tie_word_embeddings", True),
    )


def _llama(config: _Config) -> ModelSpec:
    width, heads = config.size("hidden_size", 4096), config.size("num_attention_heads", 32)
    if width % heads:
        config.refuse("num_attention_heads", f"a number of heads that divides the width, {width}")
    kv_heads = config.size("num_key_value_heads", heads, nullable=True)
    if heads % kv_heads:
        config.refuse("num_key_value_heads", f"a number that divides the {heads} heads")
    head_width = config.size("head_dim", width // heads, nullable=True)
    if head_width % 2:
        key = "head_dim" if config.values.get("head_dim") else "hidden_size"
        config.refuse(key, "heads of even width, since rotary positions turn pairs")
    return ModelSpec(
        family="llama",
        vocabulary=config.size("vocab_size", 32000),
        context=config.size("max_position_embeddings", 2048),
        width=width,
        layers=config.size("num_hidden_layers", 32),
        heads=heads,
        kv_heads=kv_heads,
        head_width=head_width,
        feed_forward_width=config.size("intermediate_size", 11008),
        activation=config.choice("hidden_act", "silu", _ACTIVATIONS),
        gated=True,
        rms_norm=True,
        norm_epsilon=config.number("rms_norm_eps", 1e-6),
        rotary_base=_rotary_base(config),
        attention_bias=config.switch("attention_bias", False),
        feed_forward_bias=config.switch("mlp_bias", False),
        tied_head=config.switch("tie_word_embeddings", False),
    )


def _rotary_base(config: _Config) -> float:
    """transformers 4 writes rope_theta and rope_scaling, and transformers 5 writes rope_parameters."""
    key = "rope_scaling" if config.values.get("rope_scaling") else "rope_parameters"
    values = config.values.get(key) or {}
    if not isinstance(values, dict) or any(isinstance(value, dict) for value in values.values()):
        config.refuse(key, "one set of rotary parameters for all layers")
    rope = _Config(config.path, values, f"{key}.")
    rope.require(rope.spelling("rope_type", "type"), "default")
    config.forbid("rope_interleaved")
    for place in (config, rope):
        if place.values.get("partial_rotary_factor") is not None:
            place.require("partial_rotary_factor", 1)
    return (rope if "rope_theta" in values else config).number("rope_theta", 10000.0)


def read_token_ids(path: Path, key: str, vocabulary: int) -> list[int]:
    """The ids under `key` that the model has. Small models often keep GPT-2's default of 50256, which they lack."""
    config = _Config(path, read_json(path))
    value = config.values.get(key)
    ids = [] if value is None else value if isinstance(value, list) else [value]
    if not all(type(token) is int for token in ids):
        config.refuse(key, "a token id or a list of them")
    return [token for token in ids if 0 <= token < vocabulary]
