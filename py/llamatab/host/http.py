"""Implements `platform.http`. httpx2 is slow to import, so it loads with the first request."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from ..platform.http import Interrupted, Reply

_TIMEOUT_SECONDS = 30


class Response:
    def __init__(
        self, status: int, headers: Mapping[str, str], pieces: AsyncIterator[bytes]
    ) -> None:
        self.status = status
        self.headers = headers
        self._pieces = pieces

    async def read(self) -> bytes:
        return await anext(self._pieces, b"")


@asynccontextmanager
async def _open(
    method: str, url: str, headers: Mapping[str, str], body: str | None, timeout: float | None
) -> AsyncIterator[Response]:
    import httpx2

    try:
        async with (
            httpx2.AsyncClient(follow_redirects=True, timeout=timeout) as client,
            client.stream(method, url, headers=headers, content=body) as response,
        ):
            yield Response(response.status_code, dict(response.headers), response.aiter_bytes())
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ConnectionError(str(error) or type(error).__name__) from None


@asynccontextmanager
async def send(url: str, headers: Mapping[str, str], body: str | None) -> AsyncIterator[Response]:
    async with _open("GET" if body is None else "POST", url, headers, body, None) as response:
        yield response


async def request(url: str, headers: Mapping[str, str], *, method: str, limit: int) -> Reply:
    start = bytearray()
    try:
        async with _open(method, url, headers, None, _TIMEOUT_SECONDS) as response:
            while len(start) < limit and (piece := await response.read()):
                start += piece
    except ConnectionError as error:
        raise Interrupted(str(error)) from None
    return Reply(response.status, response.headers, bytes(start[:limit]))
