"""Binds a site's files into one release, which its service worker caches and replaces whole."""

import base64
import hashlib
import json
from pathlib import Path
from urllib.parse import quote

from llamatab.site.cache import digest

Files = dict[str, Path | bytes]
SERVICE_WORKER = "sw.js"

# "core" is saved for offline use, with "main" or "compat" as the browser needs.
# An "extra" is saved once it has been used.
_PARTS = {
    "runtime/wllama/index.js": "core",
    "runtime/wllama/": "main",
    "runtime/wllama-compat/": "compat",
    "runtime/vendor/web-llm.js": "extra",
    "runtime/python/llamatab-": "extra",
    "runtime/pyodide/pyodide.js": "extra",
    "runtime/pyodide/openai-": "extra",
    "examples/": "extra",
}


def content(file: Path | bytes) -> bytes:
    return file if isinstance(file, bytes) else file.read_bytes()


def size(file: Path | bytes) -> int:
    return len(file) if isinstance(file, bytes) else file.stat().st_size


def _sha256(file: Path | bytes) -> str:
    return base64.b64encode(hashlib.sha256(content(file)).digest()).decode()


def _part(path: str) -> str:
    return next((part for start, part in _PARTS.items() if path.startswith(start)), "core")


def first_visit_size(files: Files) -> int:
    """What a browser saves of these files for offline use."""
    return sum(size(file) for path, file in files.items() if _part(path) in ("core", "main"))


def bind(files: Files) -> Files:
    """`files` with the release named in each page, and listed in the service worker."""
    sums = {path: _sha256(file) for path, file in sorted(files.items())}
    release_id = digest([*sums, *sums.values()])
    mark = f'</title><meta name="llamatab-release" content="{release_id}">'.encode()
    bound = dict(files)
    for path in sums:
        if path.endswith(".html"):
            bound[path] = content(files[path]).replace(b"</title>", mark, 1)
            sums[path] = _sha256(bound[path])
    listed = {
        # Keys are compared with a request's path as browsers encode it.
        quote(path, safe="/!$&'()*+,:;=@[]"): {
            "sha256": sums[path],
            "size": size(bound[path]),
            "part": _part(path),
        }
        for path in sums
        if path != SERVICE_WORKER
    }
    release = json.dumps(json.dumps({"id": release_id, "files": listed})).encode()
    bound[SERVICE_WORKER] = content(files[SERVICE_WORKER]).replace(b'"$RELEASE"', release)
    return bound
