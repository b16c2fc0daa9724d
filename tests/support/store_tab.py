"""Drives `llamatab.store` in a harness tab, from tests that also steer a server."""

import contextlib
import hashlib
import shutil
import time
from pathlib import Path

import pytest

from tests.support.browser import MODEL, Harness
from tests.support.model_server import Hub, ModelServer

_PRELUDE = """
import asyncio, dataclasses, js, llamatab
from pyodide.ffi import to_js
from pyodide.http import pyfetch
from llamatab import store
from llamatab.errors import LlamatabError
from llamatab.environment import current

async def sums(blobs):
    digests = [await js.crypto.subtle.digest("SHA-256", await b.arrayBuffer()) for b in blobs]
    return [digest.to_bytes().hex() for digest in digests]

async def refusal(call):
    try:
        await call
    except LlamatabError as error:
        return f"{type(error).__name__}: {error}"
    return "no error"

async def pick(*urls):
    blobs = [await (await js.fetch(url)).blob() for url in urls]
    return [js.File.new(to_js([b]), url.rpartition("/")[2]) for b, url in zip(blobs, urls)]
"""


def sums(*paths: Path) -> list[str]:
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]


class StoreTab:
    def __init__(self, harness: Harness):
        self.harness = harness
        self.run(_PRELUDE)

    def run(self, source: str, timeout: float = 20):
        return self.harness.run(source, timeout)

    def another(self) -> "StoreTab":
        return StoreTab(Harness(self.harness.page.context.new_page(), self.harness.host))

    def fetch(self, source: str) -> list[str]:
        """The SHA-256 of each shard that the engine would be given."""
        return self.run(f"await sums((await store.fetch_files({source!r})).shards)")

    def refusal(self, call: str) -> str:
        return self.run(f"await refusal({call})")

    def entries(self) -> dict[str, dict]:
        """What is stored, but for the model that other tests share."""
        rows = self.run("[dataclasses.asdict(entry) for entry in await store.list()]")
        return {row["name"]: row for row in rows if row["name"] != MODEL}

    def wait_for(self, name: str, **fields) -> dict:
        deadline = time.monotonic() + 15
        while True:
            entry = self.entries().get(name, {})
            if fields.items() <= entry.items():
                return entry
            assert time.monotonic() < deadline, f"{entry} never had {fields}"
            time.sleep(0.03)

    def wait_on_disk(self, name: str, size: int) -> None:
        self.run(f"while await store.size({name!r}) < {size}: await asyncio.sleep(0.02)")

    def cut_off(self, server: ModelServer, name: str, size: int, **how) -> None:
        """Starts to download `name`.gguf, whose connection drops once `size` bytes have arrived.

        A browser throws away what it has not handed on when a connection fails.
        """
        held = server.behave(f"{name}.gguf", hold_at=size, drop_at=[size], **how)
        self.run(f"await store.start('{server.url}/{name}.gguf')")
        self.wait_for(name, stored=size)
        held.release()

    def files(self, name: str) -> list[str]:
        return sorted(self.run(f"await (await current()).disk.names('models/{name}')"))

    @contextlib.contextmanager
    def quota(self, free: int):
        session = self.harness.page.context.new_cdp_session(self.harness.page)
        origin = {"origin": self.harness.host.origin}
        used = session.send("Storage.getUsageAndQuota", origin)["usage"]
        session.send("Storage.overrideQuotaForOrigin", origin | {"quotaSize": used + free})
        try:
            yield
        finally:
            session.send("Storage.overrideQuotaForOrigin", origin)
            session.detach()


@pytest.fixture
def tab(harness):
    """The shared tab. What a test stores is removed afterwards."""
    store_tab = StoreTab(harness)
    before = store_tab.entries()
    yield store_tab
    for name in store_tab.entries().keys() - before.keys():
        store_tab.run(f"await store.delete({name!r})")
    store_tab.run("await store.configure_hub()")


@pytest.fixture
def files(tmp_path):
    """A server for the folder `files.folder`."""
    (tmp_path / "served").mkdir()
    with ModelServer(tmp_path / "served") as server:
        yield server
    # Some of the files are sparse and huge.
    shutil.rmtree(server.folder)


@pytest.fixture
def hub(files):
    with Hub(files) as server:
        yield server
