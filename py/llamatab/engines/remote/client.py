"""Requests to an OpenAI-compatible API, with each way of failing put into words."""

from __future__ import annotations

import asyncio
import html
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

from ...errors import ContextOverflowError, EngineError, LlamatabError, OptionError
from ...formats import nesting
from ...platform.http import Send
from .. import wording
from ..protocol import Json
from .events import MAX_EVENT_BYTES, EventReader

_LOOKUP_SECONDS = 20
_DEFAULT_TIMEOUT = 600  # A server on a CPU may read a long prompt for minutes, in silence.
_QUOTED_FROM = 8192
_TAG = re.compile(r"(?is)<(script|style)\b.*?(</\1>|$)|<[^<>]*(>|$)")
_PAGE = re.compile(r"(?i)<(!doctype|html|head|body|title|h[1-6]|p|div|pre|center|br)\b[^<>]*>")

T = TypeVar("T")
Read = Callable[[], Awaitable[bytes]]


class NotFoundError(EngineError):
    """The server answered 404."""


class LimitNameError(EngineError):
    """The server wants `max_completion_tokens` in place of `max_tokens`."""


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
    def __init__(
        self,
        url: str,
        api_key: str | None,
        *,
        send: Send,
        origin: str | None,
        timeout: float | None = None,
    ) -> None:
        """`timeout` is the longest that the server may be silent, in seconds."""
        self.url = url
        self.root = url.removesuffix("/v1")
        """Where a server keeps what is not part of OpenAI's API."""
        self._timeout = timeout or _DEFAULT_TIMEOUT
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
        async with self._open(url, body) as read:
            return self._parse(await _whole_text(read), url)

    async def stream(self, url: str, body: Json) -> AsyncGenerator[Json, None]:
        """Yield each event of the answer, until the server says that it is done or hangs up."""
        reader, start, streamed = EventReader(), b"", False
        async with self._open(url, body) as read:
            while True:
                chunk = await read()
                start = (start + chunk)[:_QUOTED_FROM]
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
    async def _open(self, url: str, body: Json | None) -> AsyncIterator[Read]:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if body is not None:
            headers["Content-Type"] = "application/json"
        request = self._send(url, headers, json.dumps(body) if body else None)
        response = None
        try:
            async with AsyncExitStack() as stack:
                response = answer = await self._in_time(stack.enter_async_context(request))

                def read() -> Awaitable[bytes]:
                    return self._in_time(answer.read())

                if answer.status >= 400:
                    raise self._refusal(url, answer.status, await _whole_text(read))
                yield read
        except ConnectionError:
            raise (self.dropped() if response else self._unreachable()) from None

    async def _in_time(self, news: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self._timeout):
                return await news
        except TimeoutError:
            raise EngineError(
                f"{self.url} has sent nothing for {self._timeout:g} s. Check the server and try "
                "again, or allow it longer with the timeout option."
            ) from None

    def unexpected(self, answer: Json, wanted: str) -> EngineError:
        return EngineError(f"The server sent {self._quote(repr(answer))}, which is not {wanted}.")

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
        said = ": ".join(str(part) for part in (status, reason) if part)
        if status in (401, 403):
            remedy = "Check the API key" if self._key else "It needs an API key (api_key)"
            return EngineError(f"{self.url} refused access ({said}). {remedy}.")
        if wording.server_found_it_too_long(reason):
            return ContextOverflowError(f"The prompt is too long for the server ({said}).")
        if status == 400 and wording.server_wants_newer_limit(reason):
            return LimitNameError(f"The server refused the request ({said}).")
        if status == 404:
            return NotFoundError(f"{url} was not found ({said}). Check the address and the model.")
        retry = " Try again in a moment." if status and (status == 429 or status >= 500) else ""
        return EngineError(f"The server refused the request ({said}).{retry}")

    def _quote(self, text: str) -> str:
        """Some servers repeat the key in their errors, and errors are saved with the chat."""
        text = (text.replace(self._key, "[key]") if self._key else text)[:_QUOTED_FROM]
        if _PAGE.search(text):  # as a proxy sends when the server behind it is down
            title = re.search(r"(?is)<title[^<>]*>([^<]+)", text)
            text = html.unescape(title[1] if title else _TAG.sub(" ", text)).strip() or "a web page"
        return " ".join(text.split())[:300]


async def _whole_text(read: Read) -> str:
    data = bytearray()
    while len(data) <= MAX_EVENT_BYTES and (chunk := await read()):
        data += chunk
    return data.decode("utf-8-sig", errors="replace")


def _error_message(text: str) -> str:
    try:
        error: Any = nesting.loads(text)
    except ValueError:
        return text
    if isinstance(error, list) and error:  # Gemini's
        error = error[0]
    for key in ("error", "detail", "message"):
        if isinstance(error, dict):
            error = error.get(key, error)
    return str(error)
