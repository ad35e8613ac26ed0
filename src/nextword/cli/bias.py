"""The values of --logit-bias: ID=BIAS, TEXT=BIAS, or a JSON object of either."""

import json
import re
from collections.abc import Iterator

from nextword.api.model import Model
from nextword.cli.output import quoted
from nextword.errors import NextwordError

Bias = tuple[int | str, float]


def parse_biases(values: list[str]) -> list[Bias]:
    biases: list[Bias] = []
    for value in values:
        try:
            biases += [(_token(key), float(str(bias))) for key, bias in _pairs(value)]
        except ValueError, RecursionError:
            raise NextwordError(
                f"--logit-bias cannot read {value!r}. Write ID=BIAS, such as 262=-5, or TEXT=BIAS, or a JSON object."
            ) from None
    return biases


def resolve_biases(biases: list[Bias], model: Model) -> dict[int, float]:
    resolved = {}
    for key, bias in biases:
        token = key if isinstance(key, int) else _only_token(key, model)
        if token in resolved:
            raise NextwordError(f"--logit-bias names token {token} twice. Give it one bias.")
        resolved[token] = bias
    return resolved


def _pairs(value: str) -> Iterator[tuple[str, object]]:
    if re.fullmatch(r"\s*\{.*\}\s*", value, re.DOTALL):
        yield from json.loads(value, object_pairs_hook=list)
    else:
        key, bias = value.rsplit("=", 1)
        yield key, bias


def _token(key: str) -> int | str:
    """Digits are an id. Quotes that the shell has left make them text, and allow JSON's escapes."""
    if re.fullmatch(r"-?[0-9]+", key):
        return int(key)
    return str(json.loads(key)) if re.fullmatch(r'".*"', key) else key


def _only_token(text: str, model: Model) -> int:
    tokens = model.encode(text, special_tokens=True)[len(model.encode("")) :]  # some tokenizers add a start token
    if len(tokens) != 1:
        raise NextwordError(
            f"--logit-bias needs one token, but {quoted(text)} is {len(tokens)}: {tokens}. Give each id its own bias."
        )
    return tokens[0]
