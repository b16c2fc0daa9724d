"""The files that web-llm keeps in OPFS, read without loading web-llm itself.

Each is a payload beside a record, both named by the SHA-256 of the URL. The folder is web-llm's
own choice, so every site on an origin shares it.
"""

from __future__ import annotations

import hashlib
from typing import Any, Literal

from . import assets
from .fetch import settled

Scope = Literal["config", "model", "wasm"]


async def _client() -> Any:
    return await assets.import_js("storage/client.js")


def _path(scope: Scope, url: str) -> str:
    return f"tvmjs-opfs-store/webllm/{scope}/{hashlib.sha256(url.encode()).hexdigest()}"


async def get(scope: Scope, url: str) -> Any | None:
    """The cached file as a Blob, if its download came to an end."""
    client, path = await _client(), _path(scope, url)
    if not await settled(client.getFile(f"{path}.record.json")):
        return None
    return await settled(client.getFile(f"{path}.bin")) or None


async def remove(scope: Scope, url: str) -> None:
    client, path = await _client(), _path(scope, url)
    for suffix in (".record.json", ".bin"):
        await settled(client.remove(path + suffix))
