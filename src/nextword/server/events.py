"""JSON and server-sent events on their way out."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from nextword.api.scoring import IMPOSSIBLE
from nextword.server.errors import explain

Json = dict[str, Any]
Events = AsyncGenerator[Sequence[object]]  # the events of one list go out in one write


def finite(logprob: float) -> float:
    return max(logprob, IMPOSSIBLE)


def json_response(content: object) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")


class EventStream(Response):
    """`data: JSON` for each event, then `data: [DONE]`.

    Nothing is sent before the first events are there, so that an early failure gets its status. A later one becomes a
    last event with an `error`.
    """

    def __init__(self, events: Events) -> None:
        super().__init__()
        self._events = events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._events):
            first = await anext(self._events, ())
            async with aclosing(self._written(first)) as body:
                headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
                await StreamingResponse(body, headers=headers, media_type="text/event-stream").stream_response(send)

    async def _written(self, first: Sequence[object]) -> AsyncGenerator[bytes]:
        yield _encoded(first)
        try:
            async for events in self._events:
                if events:
                    yield _encoded(events)
        except Exception as error:
            yield _encoded([explain(error).body()])
        yield b"data: [DONE]\n\n"


def _encoded(events: Sequence[object]) -> bytes:
    """ASCII only: some clients would take U+2028 and its like for the end of a line."""
    return b"".join(b"data: %s\n\n" % to_json(event, inf_nan_mode="null", ensure_ascii=True) for event in events)
