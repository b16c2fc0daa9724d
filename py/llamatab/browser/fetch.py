"""Small HTTP requests: listings, manifests and ranges of a header."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any

import js
from pyodide.ffi import JsException, to_js

from llamatab.platform.http import Interrupted, Reply

TIMEOUT_MS = 30_000


def js_object(**members: object) -> Any:
    return to_js(members, dict_converter=js.Object.fromEntries)


async def settled(promise: Awaitable[Any]) -> Any:
    """Await a promise. If the task is cancelled, the promise still has somewhere to settle."""
    return await asyncio.shield(promise)


def to_reply(result: Any) -> Reply:
    return Reply(result.status, result.headers.to_py(), result.start.to_bytes())


async def request(
    client: Any, url: str, headers: Mapping[str, str], *, method: str, limit: int
) -> Reply:
    """The status, the headers and at most `limit` bytes of the body."""
    controller = js.AbortController.new()
    timer = asyncio.get_running_loop().call_later(TIMEOUT_MS / 1000, controller.abort)
    init = js_object(method=method, headers=dict(headers), signal=controller.signal)
    try:
        return to_reply(await settled(client.request(url, init, limit)))
    except JsException as error:
        late = error.name == "AbortError"
        raise Interrupted("no answer came in time" if late else error.message) from error
    finally:
        timer.cancel()
        controller.abort()
