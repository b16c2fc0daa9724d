"""Implements `platform.http.Send`: answers that arrive in pieces, as server-sent events do."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import js
from pyodide.ffi import JsException, to_js


class Response:
    def __init__(self, response: Any) -> None:
        self.status = int(response.status)
        self._reader = response.body.getReader() if response.body else None

    async def read(self) -> bytes:
        if self._reader is None:
            return b""
        try:
            piece = await self._reader.read()
        except JsException as error:
            raise ConnectionError(error.message) from None
        return b"" if piece.done else piece.value.to_bytes() or await self.read()


@asynccontextmanager
async def send(url: str, headers: Mapping[str, str], body: str | None) -> AsyncIterator[Response]:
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
