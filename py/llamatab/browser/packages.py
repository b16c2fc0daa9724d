"""Gets the interpreter ready for code that a user typed, and keeps its wheels for offline use."""

import asyncio
import base64
import functools
import importlib.util
import re
import tempfile
import time
from pathlib import Path
from typing import Any

import js
from pyodide.code import find_imports
from pyodide.ffi import JsException

from ..errors import LlamatabError, StorageError
from ..formats.script import Header, read_header
from . import assets

_BUNDLED = frozenset({"numpy", "micropip", "openai", "pydantic"})
# Cache keys have to be web addresses. This one is never fetched; its end is the wheel's file name.
_KEY = "kept-wheels/v1/"
_SLEEP_SLICE_SECONDS = 0.005

_lock = asyncio.Lock()
_installed: set[Header] = set()
_restored: set[str] = set()


async def prepare(source: str) -> None:
    """Make importable what `source` imports or names in its PEP 723 header."""
    _make_sleep_interruptible()
    header = read_header(source)
    modules = {name.partition(".")[0] for name in find_imports(source)}
    if "llamatab" in source and "processors" in source:
        modules.add("numpy")
    if modules & _BUNDLED:
        await assets.require(*modules & _BUNDLED)
    async with _lock:
        if header.dependencies and header not in _installed:
            await _restore()
            await _install(list(header.dependencies), list(header.index_urls))
            await _keep()
            _installed.add(header)
        elif not all(map(_importable, modules)):
            await _restore()


async def kept() -> list[str]:
    """The file names of the wheels that are stored in this browser."""
    cache = await _cache()
    requests = await cache.keys() if cache else []
    return sorted(js.decodeURIComponent(each.url.rpartition("/")[2]) for each in requests)


async def forget(wheel: str) -> None:
    """Delete a stored wheel. It stays importable until the page is reloaded."""
    if cache := await _cache():
        await cache.delete(_key(wheel))
    _installed.clear()


def _importable(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):  # Already imported and without a spec, as `js` is.
        return True


def _key(wheel: str) -> str:
    return assets.url(_KEY + js.encodeURIComponent(wheel))


async def _cache() -> Any:
    """None where the browser has no Cache Storage, and so no offline use either."""
    try:
        return await js.caches.open(f"wheels:{assets.storage_prefix()}")
    except (AttributeError, JsException):
        return None


async def _install(requirements: list[str], index_urls: list[str]) -> None:
    # NumPy first, or a dependency on it would fetch a second build from the index.
    await assets.require("micropip", "numpy")
    import micropip

    try:
        await micropip.install(requirements, index_urls=index_urls or None, reinstall=True)
    except Exception as error:  # micropip has no error class of its own
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise LlamatabError(
            f"Could not install {', '.join(requirements)}: {cause.rstrip('.')}. The first install "
            "needs the network, and a wheel that is pure Python or built for Pyodide."
        ) from error


async def _restore() -> None:
    wheels = [wheel for wheel in await kept() if wheel not in _restored]
    if not wheels:
        return
    cache = await _cache()
    await assets.require("micropip", "numpy")
    import micropip

    with tempfile.TemporaryDirectory() as folder:
        for wheel in wheels:
            path = Path(folder, wheel)
            path.write_bytes((await (await cache.match(_key(wheel))).arrayBuffer()).to_bytes())
            try:
                await micropip.install(f"emfs:{path}", deps=False, reinstall=True)
            except ValueError:  # Built for an older Pyodide. Its header will fetch a new one.
                await cache.delete(_key(wheel))
    _restored.update(wheels)
    await _load_bundled_dependencies()


async def _load_bundled_dependencies() -> None:
    """A kept wheel may need one that the site carries, such as Pygments."""
    import importlib.metadata

    import pyodide_js

    bundled = set(js.Object.keys(pyodide_js.lockfile.packages))
    needed = {
        re.split(r"[^\w.-]", line)[0].lower().replace("_", "-")
        for distribution in importlib.metadata.distributions()
        if distribution.read_text("PYODIDE_URL")
        for line in distribution.requires or ()
        if "extra" not in line
    }
    await assets.require(*needed & bundled)


async def _keep() -> None:
    """Store each wheel that micropip has fetched, in place of any other version of it."""
    import importlib.metadata

    if not (cache := await _cache()):
        return
    stored = await kept()
    for distribution in importlib.metadata.distributions():
        address = distribution.read_text("PYODIDE_URL") or ""
        wheel = js.decodeURIComponent(re.split(r"[?#]", address)[0].rpartition("/")[2])
        project = wheel.partition("-")[0]
        if not address.startswith("http") or wheel in stored or project == "llamatab":
            continue
        digest = base64.b64encode(bytes.fromhex(distribution.read_text("PYODIDE_SHA256") or ""))
        try:
            response = await js.fetch(address, integrity=f"sha256-{digest.decode()}")
            await cache.put(_key(wheel), response)
        except JsException as error:
            raise StorageError(
                f"{wheel} is installed, but could not be kept for offline use ({error}). "
                "Check the connection and the free space, then try again."
            ) from error
        _restored.add(wheel)
        for older in stored:
            if older.partition("-")[0] == project:
                await cache.delete(_key(older))


@functools.cache
def _make_sleep_interruptible() -> None:
    """Python notices Stop only between bytecodes, so a long sleep becomes many short ones."""
    # Pyodide's wrapper suspends the stack where it can, and there no signal reaches it.
    block = getattr(time.sleep, "__wrapped__", time.sleep)

    @functools.wraps(block)
    def sleep(seconds: float, /) -> None:
        if seconds < 0:
            raise ValueError("sleep length must be non-negative")
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            block(min(left, _SLEEP_SLICE_SECONDS))

    setattr(time, "sleep", sleep)  # noqa: B010 - mypy refuses a plain assignment
