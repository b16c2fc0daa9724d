"""Requests to an OpenAI-compatible API, with each way of failing put into words."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from ...errors import ContextOverflowError, EngineError, LlamatabError, OptionError
from ...formats import nesting
from ...platform.http import Response, Send
from ..protocol import Json
from .events import MAX_EVENT_BYTES, EventReader

_LOOKUP_SECONDS = 20
_OVERFLOW = re.compile(r"context.(size|length|window)|maximum context", re.IGNORECASE)


class NotFoundError(EngineError):
    """The server answered 404."""


def api_url(source: str) -> str:
    """The API's base for "server:" plus a host's address, that base, or its chat endpoint."""
    try:
        parts = urlsplit(source.removeprefix("server:").strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise OptionError(
            "A server's address starts with http:// or https://, "
            'as in "server:http://127.0.0.1:8080".'
        )
    if parts.username or parts.password or parts.query:
        # The address is saved with each chat and exported with it, so it must hold no secret.
        raise OptionError("A server's address takes no password or query. Pass a key as api_key.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}"


class Client:
    def __init__(self, url: str, api_key: str | None, *, send: Send, origin: str | None) -> None:
        self.url = url
        self._key = (api_key or "").strip()
        self._send = send
        self._origin = origin
        if not (self._key.isascii() and self._key.isprintable()):
            raise OptionError("api_key holds a character that no key has. Copy the key again.")

    async def look_up(self, url: str) -> Json:
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                return await self.call(url)
        except TimeoutError:
            raise EngineError(
                f"{url} did not answer within {_LOOKUP_SECONDS} s. Check that the server runs."
            ) from None

    async def call(self, url: str, body: Json | None = None) -> Json:
        async with self._open(url, body) as response:
            return self._parse(await _whole_text(response), url)

    async def stream(self, url: str, body: Json) -> AsyncGenerator[Json, None]:
        """Yield each event of the answer, until the server says that it is done or hangs up."""
        reader, start, streamed = EventReader(), b"", False
        async with self._open(url, body) as response:
            while True:
                chunk = await response.read()
                start = (start + chunk)[:300]
                # Some servers end without the blank line that closes their last event.
                for data in reader.feed(chunk or b"\n\n"):
                    streamed = True
                    if data.strip() == "[DONE]":
                        return
                    if data.strip():
                        yield self._parse(data, url)
                if not chunk:
                    break
        if start.strip() and not streamed:
            answer = self._quote(start.decode(errors="replace"))
            raise EngineError(f"{url} did not stream its answer: {answer!r}. Check the address.")

    @asynccontextmanager
    async def _open(self, url: str, body: Json | None) -> AsyncIterator[Response]:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if body is not None:
            headers["Content-Type"] = "application/json"
        answered = False
        try:
            async with self._send(url, headers, json.dumps(body) if body else None) as response:
                answered = True
                if response.status >= 400:
                    raise self._refusal(url, response.status, await _whole_text(response))
                yield response
        except ConnectionError:
            raise (self.dropped() if answered else self._unreachable()) from None

    def dropped(self) -> EngineError:
        return EngineError(f"The connection to {self.url} ended before the reply did. Try again.")

    def _unreachable(self) -> EngineError:
        if self._origin is None:
            return EngineError(f"Cannot reach {self.url}. Check the address, and start the server.")
        # A browser tells a page neither of these causes from the other.
        text = (
            f"Cannot reach {self.url}. Either the server is not running, or it does not allow "
            f"requests from {self._origin} (CORS). Start it, and allow that origin."
        )
        if self._origin.startswith("https:") and self.url.startswith("http:"):
            text += " An https page may also be barred from calling an http server."
        return EngineError(text)

    def _parse(self, text: str, url: str) -> Json:
        try:
            answer = nesting.loads(text)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise EngineError(
                f"{url} answered {self._quote(text)!r}, which is not JSON of the OpenAI API. "
                "Check the address."
            )
        if answer.get("error"):
            raise self._refusal(url, None, text)
        return answer

    def _refusal(self, url: str, status: int | None, text: str) -> LlamatabError:
        reason = self._quote(_error_message(text)).rstrip(".")
        said = f"{status}: {reason}" if status else reason
        if status in (401, 403):
            remedy = "Check the API key" if self._key else "It needs an API key (api_key)"
            return EngineError(f"{self.url} refused access ({said}). {remedy}.")
        if _OVERFLOW.search(reason):
            return ContextOverflowError(f"The prompt is too long for the server ({said}).")
        if status == 404:
            return NotFoundError(f"{url} was not found ({said}). Check the address and the model.")
        retry = " Try again in a moment." if status and (status == 429 or status >= 500) else ""
        return EngineError(f"The server refused the request ({said}).{retry}")

    def _quote(self, text: str) -> str:
        """Some servers repeat the key in their errors, and errors are saved with the chat."""
        return " ".join((text.replace(self._key, "[key]") if self._key else text)[:300].split())


async def _whole_text(response: Response) -> str:
    data = bytearray()
    while len(data) <= MAX_EVENT_BYTES and (chunk := await response.read()):
        data += chunk
    return data.decode("utf-8-sig", errors="replace")


def _error_message(text: str) -> str:
    try:
        error: Any = nesting.loads(text)
    except ValueError:
        return text
    for key in ("error", "detail", "message"):
        if isinstance(error, dict):
            error = error.get(key, error)
    return str(error)
