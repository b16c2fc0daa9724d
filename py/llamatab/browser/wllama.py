"""wllama's worker, seen from Python. The JS half is static/engine/bridge.js."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Mapping, Sequence
from typing import Any

import js
from pyodide.ffi import JsException, create_proxy, to_js

from ..errors import EngineError
from ..platform.engines import Editor, Features, Listener, disregard
from . import assets

_BRIDGE = "engine/bridge.js"


async def features() -> Features:
    return Features(**(await assets.import_js(_BRIDGE)).features().to_py())


async def start_worker() -> Worker:
    return Worker((await assets.import_js(_BRIDGE)).Bridge)


def _plain(value: object) -> Any:
    return to_js(value, dict_converter=js.Object.fromEntries)


class Worker:
    """One engine worker. Calls run in the order made, whether or not anyone awaits them."""

    def __init__(self, bridge_class: Any) -> None:
        self.listener: Listener | None = None
        """Hears the hooks' events."""
        self._on_event = create_proxy(self._dispatch)
        self._editor: list[Any] = []
        self.bridge = bridge_class.new(self._on_event)

    def _dispatch(self, event: str, value: Any) -> None:
        if self.listener:
            self.listener(event, value)

    def set_editor(self, editor: Editor | None) -> None:
        old, self._editor = self._editor, [create_proxy(part) for part in editor or ()]
        self.bridge.editScoresWith(*self._editor)
        for proxy in old:
            proxy.destroy()

    @property
    def ended(self) -> str:
        """Why the worker is gone; empty while it runs."""
        return str(self.bridge.ended)

    def take_log(self) -> list[tuple[str, str]]:
        """The level and text of each line logged since the last call."""
        return [(level, text) for level, text in json.loads(self.bridge.takeLog())]

    async def load(
        self,
        blobs: Sequence[Any],
        extras: Mapping[str, Any],
        params: Mapping[str, Any],
        build: Mapping[str, bool],
    ) -> dict[str, Any]:
        """wllama's description of the model. On failure, `success` is false: see the log."""
        arguments = (list(blobs), dict(extras), dict(params), dict(build))
        try:
            loaded: dict[str, Any] = json.loads(await self.bridge.load(*map(_plain, arguments)))
        except JsException as error:
            return {"success": False, "message": error.message}
        return loaded

    async def begin(self, name: str, message: str, files: Sequence[bytes], **fields: object) -> int:
        """Post a request and return its id. `message` is its name in wllama's wire format."""
        body = json.dumps({"_name": message, **fields})
        posted = self.bridge.action(name, body, to_js(list(files)))
        try:
            answer = json.loads(await self._wait(asyncio.shield(posted)))
        except asyncio.CancelledError:
            posted.add_done_callback(self._cancel_posted)
            raise
        if not answer["success"]:
            raise EngineError(f"The engine refused the request: {answer['message']}.")
        return int(answer["req_id"])

    def _cancel_posted(self, posted: asyncio.Future[str]) -> None:
        if not posted.exception():
            self.cancel(json.loads(posted.result())["req_id"])

    def step(self, request_id: int) -> asyncio.Future[str]:
        """Queue the evaluation of one batch or token. `outcome` reads what it gave."""
        queued: asyncio.Future[str] = self.bridge.step(request_id)
        return queued

    async def outcome(self, step: asyncio.Future[str]) -> dict[str, Any]:
        answer: dict[str, Any] = json.loads(await self._wait(step))
        return answer

    async def bursts(self, request_id: int, seconds: float) -> AsyncGenerator[dict[str, Any], None]:
        """The outcomes of a request's remaining steps. Python is woken only every `seconds`."""
        source = self.bridge.beginBursts(request_id, 1000 * seconds)
        try:
            while True:
                burst = json.loads(await self._wait(source.take()))
                for token in burst["tokens"]:
                    self._dispatch("token", token)
                for answer in burst["answers"]:
                    yield answer
        finally:
            self.bridge.endBursts()

    def cancel(self, request_id: int) -> None:
        """Drop a request without waiting for the step in flight."""
        body = json.dumps({"_name": "cncl_req", "req_id": request_id})
        self.bridge.action("cancel", body).add_done_callback(disregard)

    def command(self, name: str, value: object = None) -> asyncio.Future[Any]:
        """Queue a command of static/engine/hooks.js. Typed arrays come back as memoryviews."""
        return asyncio.ensure_future(self._answer(self.bridge.command(name, _plain(value))))

    async def _answer(self, call: Awaitable[Any]) -> Any:
        try:
            answer = await call
        except JsException as error:
            raise self._failure(error.message) from None
        return answer.to_py() if hasattr(answer, "to_py") else answer

    async def share_memory(self, n_vocab: int, threads: int) -> None:
        await self._wait(self.bridge.share(n_vocab, threads))

    async def _wait(self, call: Awaitable[Any]) -> Any:
        try:
            return await call
        except JsException as error:
            # A C++ exception reaches us as a meaningless RangeError; its cause is in the log.
            causes = [text for level, text in self.take_log() if level == "error"]
            causes = [text.strip() for text in causes if not text.startswith("Stack trace")]
            if causes and not self.ended:
                raise EngineError(f"The engine refused the request: {' '.join(causes)}") from None
            self.bridge.end(error.message)
            raise self._failure(error.message) from None

    def _failure(self, message: str) -> EngineError:
        if not self.ended:
            return EngineError(f"The engine failed: {message}.")
        return EngineError(f"The engine stopped: {self.ended}. The next request starts it again.")

    def close(self) -> None:
        self.bridge.end("the model was closed")
        if self._on_event is not None:
            self._on_event.destroy()
        self._on_event = self.listener = None
