"""The routes that look inside the model: what it is, its parameters, its tokens and its attention."""

from dataclasses import asdict
from itertools import islice
from typing import cast

import numpy as np
from fastapi import Response

from nextword.api import comparison, states
from nextword.api.inspection import info_of
from nextword.api.model import Model
from nextword.api.sources import Parts
from nextword.backends.table import Table
from nextword.errors import check_number
from nextword.server.events import json_response
from nextword.server.explorer import bodies
from nextword.server.explorer.common import Speller, named, read
from nextword.server.served import Served

WORDS, CONTEXTS = 24, 200  # the most of a table that is listed


async def model(served: Served) -> Response:
    """What the page needs to know before it can offer a view."""
    parts, spec = served.model._parts, served.model._parts.spec
    beams = min(bodies.MAX_BEAMS, served.limits.beams)
    limits = bodies.MAX_NEW_TOKENS | {"beams": beams, "lookahead": bodies.MAX_LOOKAHEAD, "samples": comparison.SAMPLES}
    facts = {
        "name": parts.name,
        "precision": served.model.precision,
        "vocabulary": parts.vocabulary,
        "draft": served.draft.name if isinstance(served.draft, Model) else None,
        "amateur": served.amateur and served.amateur.name,
        "table": spec is None,
        "limits": limits,
    }
    if spec:
        return json_response(facts | {"layers": spec.layers, "heads": spec.heads})
    example = max(_rows(parts), key=len, default=()) or (0,)
    return json_response(facts | {"words": _words(parts), "example": parts.tokenizer.decode(example)})


async def parameters(served: Served) -> Response:
    """`nextword.info`'s figures, from the loaded model: opening its name again could cause a download."""
    parts = served.model._parts
    figures = asdict(info_of(parts.source))
    if parts.spec:
        return json_response(figures)
    listed = [
        {"context": parts.tokenizer.decode(context), "probabilities": row[:WORDS]}
        for context, row in islice(_rows(parts).items(), CONTEXTS)
    ]
    return json_response(figures | {"words": _words(parts), "rows": listed})


async def tokens(served: Served, body: bodies.Prompted) -> Response:
    parts = served.model._parts
    return json_response({"tokens": [named(parts, token) for token in read(parts, body.prompt)]})


async def attention(served: Served, body: bodies.Attention) -> Response:
    parts = served.model._parts
    whole = read(parts, body.prompt) or parts.start()
    ids = whole[: min(bodies.MAX_ATTENDED, parts.engine.context)]
    [weights] = await served.runner.run([states.attention_job(parts, ids)])  # [layers, heads, tokens, tokens]
    shares = _habit(weights, ids, body.habit)
    layer, head = divmod(int(shares.argmax()), shares.shape[1]) if body.layer is None else (body.layer, body.head)
    check_number("layer", layer, 0, shares.shape[0] - 1, whole=True)
    check_number("head", head, 0, shares.shape[1] - 1, whole=True)
    text = {"tokens": list(map(Speller(parts, []).token, ids)), "total": len(whole), "layer": layer, "head": head}
    return json_response(text | {"weights": weights[layer, head].tolist(), "habits": shares.tolist()})


def _habit(weights: states.Array, ids: list[int], habit: bodies.Habit) -> states.Array:
    """[layers, heads]: the mean share of attention that goes where the habit says, over the tokens where it can."""
    row, column = np.indices(weights.shape[2:])
    places = {
        "previous": column == row - 1,
        "repeat": (np.array(ids)[row] == np.array([-1, *ids])[column]) & (column <= row),
        "itself": column == row,
        "first": column == 0,
    }[habit] & (row > 0)  # the first token can see only itself
    shares: states.Array = weights[:, :, places].sum(axis=-1)
    shares /= max(int(places.any(axis=1).sum()), 1)
    return shares


def _rows(table: Parts) -> dict[tuple[int, ...], list[float]]:
    return cast(Table, table.source).rows


def _words(table: Parts) -> list[str]:
    return table.tokenizer.pieces(range(min(WORDS, table.vocabulary)))
