"""The files of the site that this library was loaded from."""

import functools
import importlib
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

import js
import pyodide_js
from pyodide.code import run_js
from pyodide.ffi import JsException, to_js

from llamatab.errors import LlamatabError, UnsupportedError

_SITE_FORMAT = 1
_json_texts: dict[str, str] = {}


@functools.cache
def _site_url() -> str:
    if chosen := os.environ.get("LLAMATAB_SITE"):
        return str(js.URL.new(chosen.removesuffix("/") + "/", js.location.href).href)
    # micropip notes where it found a wheel, and ours lies in <site>/runtime/python/.
    for note in Path(__file__).parents[2].glob("llamatab-*.dist-info/PYODIDE_URL"):
        wheel = js.URL.new(note.read_text().strip(), js.location.href)
        return str(js.URL.new("../../", wheel).href)
    raise UnsupportedError(
        "llamatab cannot find its engine. Install the wheel from a built site with micropip, "
        'or set os.environ["LLAMATAB_SITE"] to the address of one.'
    )


def url(path: str) -> str:
    """The absolute address of a file of the site."""
    return _site_url() + path


def storage_prefix() -> str:
    """Starts every name in browser storage, which all sites on one origin share.

    It holds no slash, so that it can name a folder too.
    """
    return f"llamatab{js.encodeURIComponent(js.URL.new(_site_url()).pathname)}:"


def _unreachable(path: str, cause: object) -> LlamatabError:
    return LlamatabError(
        f"Could not load {url(path)} ({cause}). Check the connection, then reload the page."
    )


async def import_js(path: str) -> Any:
    """The namespace of one of the site's JavaScript modules."""
    try:
        return await run_js("(url) => import(url)")(url(path))
    except JsException as error:
        raise _unreachable(path, error) from error


async def _read_json(path: str) -> dict[str, Any]:
    if path not in _json_texts:
        try:
            response = await js.fetch(url(path))
            if not response.ok:
                raise _unreachable(path, f"status {response.status}")
            _json_texts[path] = await response.text()
        except JsException as error:
            raise _unreachable(path, error) from error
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
    lock = await _read_json("runtime/pyodide/pyodide-lock.json")
    missing: dict[str, dict[str, Any]] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in lock["packages"]:
            raise UnsupportedError(
                f"{name!r} is not bundled. The site carries {', '.join(lock['packages'])}."
            )
        if not _installed(package := lock["packages"][name]):
            missing[name] = package
            pending += package["depends"]
    if not missing:
        return
    # Our wheels hold bytecode and binaries for our Pyodide. Another one uses its own packages.
    ours = pyodide_js.lockfile.info.abi_version == lock["info"]["abi_version"]
    sources = [
        url(f"runtime/pyodide/{package['file_name']}") if ours else name
        for name, package in missing.items()
    ]
    failures: list[str] = []
    await pyodide_js.loadPackage(
        to_js(sources), messageCallback=lambda _: None, errorCallback=failures.append
    )
    importlib.invalidate_caches()
    for package in missing.values():
        if not _installed(package):
            raise _unreachable(f"runtime/pyodide/{package['file_name']}", " ".join(failures))
