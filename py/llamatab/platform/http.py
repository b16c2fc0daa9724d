"""HTTP, in two shapes: a small request that is read at once, and an answer that is streamed."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from ..errors import StorageError


class Interrupted(StorageError):
    """A transfer broke off, and another try may work."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # lower-case names; across origins, only the exposed ones
    start: bytes  # the body, or its first bytes


class Request(Protocol):
    async def __call__(
        self, url: str, headers: Mapping[str, str], *, method: str, limit: int
    ) -> Reply:
        """The status, the headers and at most `limit` bytes of the body. Raises `Interrupted`."""


class Response(Protocol):
    status: int

    async def read(self) -> bytes:
        """The next bytes, or none at the end. Raises `ConnectionError` if the connection drops."""


class Send(Protocol):
    def __call__(
        self, url: str, headers: Mapping[str, str], body: str | None
    ) -> AbstractAsyncContextManager[Response]:
        """GET, or POST a body. Leaving the block hangs up, which tells the server to stop.

        Raises `ConnectionError` if the server cannot be reached.
        """
