"""HTTP as the store speaks it: retries, the hub's token, and errors in plain words."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from llamatab.errors import LlamatabError, ModelError, StorageError
from llamatab.platform.http import Interrupted, Reply
from llamatab.platform.storage import Platform
from llamatab.store.hub_files import HUB_URL
from llamatab.store.records import File

_RETRY_DELAYS = (0.2, 0.6)
_LONGEST_WAIT = 5
_MAX_JSON_BYTES = 16 << 20
# Browsers ask for no compression when there is a Range, so lengths are those of the file.
_WHOLE_FILE = {"Range": "bytes=0-"}


@dataclass(frozen=True)
class HubSettings:
    """The hub, or a mirror of it, and the access token that goes there and nowhere else."""

    endpoint: str = HUB_URL
    token: str | None = field(default=None, repr=False)


class Busy(Interrupted):
    """The server asks for a pause of `seconds`."""

    def __init__(self, message: str, seconds: int) -> None:
        super().__init__(message)
        self.seconds = seconds


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def shown(url: str) -> str:
    """The address without its query, which may hold a signature."""
    return url.partition("?")[0]


def total_size(reply: Reply, offset: int = 0) -> int | None:
    """The whole file's length, from the reply to a request for `offset` onwards."""
    if match := re.search(r"/(\d+)$", reply.headers.get("content-range", "")):
        return int(match[1])
    length = reply.headers.get("content-length", "")
    if not length.isdecimal() or reply.headers.get("content-encoding", "identity") != "identity":
        return None
    return int(length) + (offset if reply.status == 206 else 0)


def version_of(reply: Reply) -> str:
    return reply.headers.get("etag") or reply.headers.get("last-modified", "")


def gave_up(url: str, error: Interrupted) -> StorageError:
    if isinstance(error, Busy):
        return StorageError(str(error))
    return StorageError(
        f"Could not fetch {shown(url)} ({error}). Check the address and the connection, and that "
        "the server allows cross-origin requests. Then try again: what has arrived is kept."
    )


class Web:
    def __init__(self, platform: Platform, hub: HubSettings) -> None:
        self._platform = platform
        self.hub = hub

    def headers_for(self, url: str) -> dict[str, str]:
        """Browsers drop Authorization on a redirect to another origin, such as the hub's CDN."""
        if self.hub.token and self._is_hub(url):
            return {"Authorization": f"Bearer {self.hub.token}"}
        return {}

    async def get(
        self, url: str, headers: Mapping[str, str], *, limit: int, method: str = "GET"
    ) -> Reply:
        """A successful reply, after a few quick retries if need be."""
        delays = iter(_RETRY_DELAYS)
        while True:
            try:
                reply = await self._ask(url, headers, method, limit)
                self.check(url, reply)
                return reply
            except Interrupted as error:
                delay, asked = next(delays, None), error.seconds if isinstance(error, Busy) else 0
                if delay is None or asked > _LONGEST_WAIT:
                    raise gave_up(url, error) from error
                await asyncio.sleep(max(delay, asked))

    async def json(self, url: str) -> tuple[Any, Reply]:
        from llamatab.formats import nesting

        reply = await self.get(url, {}, limit=_MAX_JSON_BYTES)
        try:
            return nesting.loads(reply.start.decode("utf-8-sig")), reply
        except ValueError:
            raise ModelError(f"{shown(url)} did not answer with JSON. Check the address.") from None

    async def read(self, url: str, start: int, stop: int) -> bytes:
        """A range of a file, even from a server that ignores Range."""
        reply = await self.get(url, {"Range": f"bytes={start}-{stop - 1}"}, limit=stop)
        return reply.start if reply.status == 206 else reply.start[start:]

    async def read_file(self, file: File, start: int, stop: int) -> bytes:
        """A range of a file that may be served in parts."""
        data = b""
        for part in file.parts:
            size = stop if part.size is None else part.size
            if start < size and stop > 0:
                data += await self.read(part.url, max(start, 0), min(stop, size))
            start, stop = start - size, stop - size
        return data

    async def size(self, url: str) -> int | None:
        try:
            reply = await self._ask(url, _WHOLE_FILE, "HEAD", 0)
        except Interrupted:
            reply = None
        # Signed links and some servers allow only GET, whose errors also say more.
        if reply is None or reply.status not in (200, 206):
            reply = await self.get(url, _WHOLE_FILE, limit=0)
        return total_size(reply)

    def check(self, url: str, reply: Reply) -> None:
        if reply.status not in (200, 206):
            raise self._refusal(url, reply)

    async def _ask(self, url: str, headers: Mapping[str, str], method: str, limit: int) -> Reply:
        headers = {**headers, **self.headers_for(url)}
        return await self._platform.request(url, headers, method=method, limit=limit)

    def _is_hub(self, url: str) -> bool:
        return url.startswith(self.hub.endpoint + "/")

    def _refusal(self, url: str, reply: Reply) -> LlamatabError:
        status, where = reply.status, shown(url)
        if status in (408, 429) or status >= 500:
            return self._busy(url, reply)
        if status == 416:
            return ModelError(f"{where} is empty, or shorter than it should be. Check the address.")
        code = reply.headers.get("x-error-code")
        add_token = "set an access token for the hub"
        if code == "GatedRepo":
            token = "check that your token may read gated models" if self.hub.token else add_token
            return ModelError(f"{where} is gated. Accept its terms on the hub, and {token}.")
        if code == "RevisionNotFound":
            return ModelError(f"{where} names a branch or commit that does not exist. Check it.")
        if status == 401 and self._is_hub(url) and "Invalid credentials" in _said(reply):
            return ModelError("The hub rejected your access token. Replace it or remove it.")
        # The hub answers 401 for a repository that is missing, so as not to reveal private ones.
        if code == "RepoNotFound" or (status == 401 and self._is_hub(url)):
            return ModelError(
                f"The repository at {where} does not exist, or is private or gated. "
                f"Check its name, or {add_token}."
            )
        if status in (404, 410):
            return ModelError(f"{file_name(url)} is missing: {where} gave {status}. Check it.")
        return ModelError(
            f"The server refused {where} with status {status}{_said(reply)}. "
            "Use a link that needs no login, or download the file and add it from your disk."
        )

    def _busy(self, url: str, reply: Reply) -> Busy:
        reset = re.search(r";\s*t=(\d+)", reply.headers.get("ratelimit", ""))
        asked = reset[1] if reset and reply.status == 429 else reply.headers.get("retry-after", "")
        seconds = int(asked) if asked.isdecimal() else 0
        when = f"in {seconds} s" if seconds else "in a few minutes"
        if reply.status != 429:
            return Busy(f"{shown(url)} gave status {reply.status}. Try again {when}.", seconds)
        more = ", or set an access token" if self._is_hub(url) and not self.hub.token else ""
        host = urlsplit(url).netloc
        return Busy(f"The rate limit of {host} is reached. Try again {when}{more}.", seconds)


def _said(reply: Reply) -> str:
    message = reply.headers.get("x-error-message")
    return f" ({message})" if message else ""
