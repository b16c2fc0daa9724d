"""The files of the site that this library was loaded from."""

import asyncio
import functools
import importlib
import importlib.util
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import js
import pyodide_js
from pyodide.code import run_js
from pyodide.ffi import JsException, to_js

from llamatab.errors import LlamatabError, UnsupportedError

_SITE_FORMAT = 1
_LOCK = "runtime/pyodide/pyodide-lock.json"
_loading = asyncio.Lock()
_json_texts: dict[str, str] = {}


@functools.cache
def _site_url() -> str:
    if chosen := os.environ.get("LLAMATAB_SITE"):
        return str(js.URL.new(chosen.removesuffix("/") + "/", js.location.href).href)
    # Our wheel lies in <site>/runtime/python/.
    for address in _wheel_addresses():
        if address.partition("?")[0].endswith(".whl"):
            return str(js.URL.new("../../", js.URL.new(address, js.location.href)).href)
    raise UnsupportedError(
        "llamatab cannot find its engine. Install the wheel from a built site with micropip, "
        'or set os.environ["LLAMATAB_SITE"] to the address of one.'
    )


def _wheel_addresses() -> Iterator[str]:
    """Where this library may have been installed from."""
    for note in Path(__file__).parents[2].glob("llamatab-*.dist-info/PYODIDE_URL"):
        yield note.read_text().strip()
    # Only micropip leaves that note. On a second visit, PyScript has Pyodide load the wheel,
    # by its address or from a lock file that it kept.
    yield getattr(pyodide_js.loadedPackages, "llamatab", "")
    if locked := getattr(pyodide_js.lockfile.packages, "llamatab", None):
        yield locked.file_name


def url(path: str) -> str:
    """The absolute address of a file of the site."""
    return _site_url() + path


def storage_prefix() -> str:
    """Starts every name in browser storage, which all sites on one origin share.

    It holds no slash, so that it can name a folder too.
    """
    return f"llamatab{js.encodeURIComponent(js.URL.new(_site_url()).pathname)}:"


def _unreachable(address: str, cause: object) -> LlamatabError:
    return LlamatabError(
        f"Could not load {address} ({cause}). Check the connection, then reload the page."
    )


async def import_js(path: str) -> Any:
    """The namespace of one of the site's JavaScript modules."""
    try:
        return await run_js("(url) => import(url)")(url(path))
    except JsException as error:
        raise _unreachable(url(path), error) from error


async def _read_json(path: str) -> dict[str, Any]:
    if path not in _json_texts:
        try:
            response = await js.fetch(url(path))
            if not response.ok:
                raise _unreachable(url(path), f"status {response.status}")
            _json_texts[path] = await response.text()
        except JsException as error:
            raise _unreachable(url(path), error) from error
    parsed: dict[str, Any] = json.loads(_json_texts[path])
    return parsed


async def site_config() -> dict[str, Any]:
    """The publisher's title, system prompt, settings, processors and models."""
    config = await _read_json("site.json")
    if config["format"] > _SITE_FORMAT:
        raise UnsupportedError(
            f"site.json has format {config['format']}, and this llamatab reads up to "
            f"{_SITE_FORMAT}. Install the wheel that the site itself carries."
        )
    return config


def _installed(package: dict[str, Any]) -> bool:
    return all(importlib.util.find_spec(module) for module in package["imports"])


async def require(*names: str) -> None:
    """Makes these bundled packages importable, with their dependencies. Cheap when they are."""
    lock = await _read_json(_LOCK)
    # Pyodide cannot load one package twice at once.
    async with _loading:
        # The page's other packages were built for its own NumPy. Ours is for a page without one.
        absent = "numpy" in names and not importlib.util.find_spec("numpy")
        if absent and hasattr(pyodide_js.lockfile.packages, "numpy"):
            await _load(["numpy"])
        if not (missing := _missing(names, lock)):
            return
        failures = await _load(list(missing))
        for address, package in missing.items():
            if not _installed(package):
                raise _unreachable(address, " ".join(failures))


async def _load(packages: list[str]) -> list[str]:
    """Has Pyodide load these names or addresses, and returns its complaints."""
    failures: list[str] = []
    await pyodide_js.loadPackage(
        to_js(packages), messageCallback=lambda _: None, errorCallback=failures.append
    )
    importlib.invalidate_caches()
    return failures


def require_now(*names: str) -> None:
    """`require` for a caller that cannot wait. It blocks the thread while the wheels arrive."""
    import io
    import site
    import zipfile

    if _LOCK not in _json_texts:
        _json_texts[_LOCK] = _fetch_now(url(_LOCK)).decode()
    wheels = [_fetch_now(address) for address in _missing(names, json.loads(_json_texts[_LOCK]))]
    for wheel in wheels:
        zipfile.ZipFile(io.BytesIO(wheel)).extractall(site.getsitepackages()[0])
        importlib.invalidate_caches()


def _missing(names: Iterable[str], lock: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Those of these packages and their dependencies that are not installed, by their address."""
    packages = lock["packages"]
    addresses = {name: url(f"runtime/pyodide/{p['file_name']}") for name, p in packages.items()}
    # Our wheels hold bytecode and binaries for our Pyodide. Another one uses its own packages.
    if pyodide_js.lockfile.info.abi_version != lock["info"]["abi_version"]:
        theirs = pyodide_js.lockfile.packages.to_py()
        packages = packages | theirs
        addresses |= {n: f"{pyodide_js.lockfileBaseUrl}{p['file_name']}" for n, p in theirs.items()}
    missing = {}
    pending = list(names)
    while pending:
        name = pending.pop().replace("_", "-")
        if name not in packages:
            raise UnsupportedError(
                f"{name!r} is not bundled. The site carries {', '.join(lock['packages'])}."
            )
        if not _installed(package := packages[name]):
            missing[addresses[name]] = package
            pending += package["depends"]
    return missing


def _fetch_now(address: str) -> bytes:
    request = js.XMLHttpRequest.new()
    request.open("GET", address, False)
    # A page's own thread may wait only for text. In this encoding, a character's low byte is data.
    request.overrideMimeType("text/plain; charset=x-user-defined")
    try:
        request.send()
    except JsException as error:
        raise _unreachable(address, error) from error
    if request.status != 200:
        raise _unreachable(address, f"status {request.status}")
    return str(request.responseText).encode("utf-16-le")[::2]
