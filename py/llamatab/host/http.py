"""Implements `platform.http.Send`."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager


class Response:
    def __init__(self, status: int, pieces: AsyncIterator[bytes]) -> None:
        self.status = status
        self._pieces = pieces

    async def read(self) -> bytes:
        return await anext(self._pieces, b"")


@asynccontextmanager
async def send(url: str, headers: Mapping[str, str], body: str | None) -> AsyncIterator[Response]:
    import httpx2  # slow to import

    try:
        async with (
            httpx2.AsyncClient(follow_redirects=True, timeout=None) as client,
            client.stream("POST" if body else "GET", url, headers=headers, content=body) as answer,
        ):
            yield Response(answer.status_code, answer.aiter_bytes())
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ConnectionError(str(error) or type(error).__name__) from None
