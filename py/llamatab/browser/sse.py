"""HTTP requests whose answers arrive piece by piece, as server-sent events do."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import js
from pyodide.ffi import JsException, to_js


def origin() -> str:
    return str(js.location.origin)


class Response:
    def __init__(self, response: Any) -> None:
        self.status = int(response.status)
        self._reader = response.body.getReader() if response.body else None

    async def read(self) -> bytes:
        """The next bytes, or none at the end. Raises `ConnectionError` if the connection drops."""
        if self._reader is None:
            return b""
        try:
            piece = await self._reader.read()
        except JsException as error:
            raise ConnectionError(error.message) from None
        return b"" if piece.done else piece.value.to_bytes() or await self.read()


@asynccontextmanager
async def request(
    url: str, headers: Mapping[str, str], body: str | None
) -> AsyncIterator[Response]:
    """GET, or POST a body. Leaving the block hangs up, which tells the server to stop."""
    controller = js.AbortController.new()
    settings = {
        "method": "GET" if body is None else "POST",
        "headers": dict(headers),
        "body": body,
        "signal": controller.signal,
        "cache": "no-store",
        "referrerPolicy": "no-referrer",
    }
    try:
        try:
            response = await js.fetch(url, to_js(settings))
        except JsException as error:
            raise ConnectionError(error.message) from None
        yield Response(response)
    finally:
        controller.abort()
