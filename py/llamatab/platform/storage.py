"""What the model store works with: a disk, Blobs, records and locks."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from ..errors import StorageError
from .database import Database
from .engines import Features
from .http import Reply, Request

Blob = Any
"""A JavaScript Blob or File. Its bytes stay outside the Python heap."""

OnSize = Callable[[int], object]


class DiskFull(StorageError):
    """A write ran into the quota."""


@dataclass(frozen=True)
class Saved:
    size: int
    sha256: str


@dataclass(frozen=True)
class Space:
    """Bytes that this origin uses and may use, as the browser estimates them."""

    used: int
    quota: int
    persistent: bool
    """Whether the browser has promised not to evict them."""

    @property
    def free(self) -> int:
        return max(self.quota - self.used, 0)


class Incoming(Protocol):
    """A response whose body waits in the storage worker."""

    reply: Reply

    async def save(self, path: str, *, keep: int, limit: int | None, on_size: OnSize) -> Saved:
        """Append the body to the file's first `keep` bytes, stopping soon after `limit`."""


class Disk(Protocol):
    """Files by path. Folders come and go as needed."""

    durable: bool

    async def get(self, path: str) -> Blob | None: ...

    async def names(self, folder: str) -> list[str]: ...

    async def write(
        self, path: str, body: Blob, *, digest: bool = False, on_size: OnSize | None = None
    ) -> Saved:
        """Replace a file, whole or not at all."""

    async def truncate(self, path: str, size: int) -> None: ...

    async def remove(self, path: str) -> None: ...

    async def digest(self, body: Blob, on_size: OnSize) -> str: ...

    def download(
        self, url: str, headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager[Incoming]: ...

    async def space(self) -> Space | None: ...

    def ask_to_persist(self) -> None: ...


class Blobs(Protocol):
    def join(self, pieces: Sequence[bytes | Blob]) -> Blob: ...

    async def read(self, blob: Blob, start: int, stop: int) -> bytes: ...

    def collect(self, value: object) -> list[Blob] | None:
        """The Blobs in a Blob, a FileList or a sequence. None for anything else."""


class Locks(Protocol):
    """Locks shared by all tabs of the site. A tab that closes gives its own back."""

    def hold(self, name: str) -> AbstractAsyncContextManager[None]: ...

    async def held(self) -> set[str]: ...


@dataclass(frozen=True)
class Platform:
    disk: Disk
    blobs: Blobs
    database: Database
    locks: Locks
    request: Request
    site_url: str
    site_config: Callable[[], Awaitable[dict[str, Any]]]
    device_memory: int | None
    features: Callable[[], Awaitable[Features]]
