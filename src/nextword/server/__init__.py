"""The HTTP server: OpenAI's API and the explorer, as a thin layer over the Python API.

FastAPI is imported only when `serve` is called.
"""

from collections.abc import Sequence
from typing import Any

from nextword.api.extras import require
from nextword.api.model import Model, loaded
from nextword.api.sources import Name
from nextword.decoding.speculative import LOOKUP
from nextword.errors import NextwordError, check_number
from nextword.server.limits import Limits
lazy from nextword.server import launch
lazy from nextword.server.access import Access
lazy from nextword.server.served import Served

HOST, PORT = "127.0.0.1", 8000


def serve(
    model: Name | Model,
    *,
    host: str = HOST,
    port: int = PORT,
    draft: Name | Model | None = None,
    amateur: Name | Model | None = None,
    api_key: str | None = None,
    allow_host: Sequence[str] = (),
    allow_origin: Sequence[str] = (),
    limits: Limits | None = None,
    **loading: Any,
) -> None:
    """Serve a model, named or loaded, until Ctrl-C. Port 0 takes any that is free. Other keywords go to `load`."""
    require("Serving", "serve")
    if isinstance(allow_host, str) or isinstance(allow_origin, str):
        raise NextwordError("allow_host and allow_origin must be lists of strings.")
    check_number("port", port, 0, 65535, whole=True)

    access = Access(api_key, (host, *allow_host), tuple(allow_origin))
    with launch.bind(host, port) as listener:  # a port that is taken is refused now, not after a download
        model = loaded(model, **loading)
        drafting = None if draft is None else LOOKUP if draft == LOOKUP else model.companion(draft, draft=True)
        served = Served(model, drafting, None if amateur is None else model.companion(amateur), limits or Limits())
        launch.run(served, access, listener)
