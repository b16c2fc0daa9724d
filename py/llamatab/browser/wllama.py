"""wllama's worker, seen from Python. The JS half is static/engine/bridge.js."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Mapping, Sequence
from typing import Any

import js
from pyodide.ffi import JsException, create_proxy, to_js

from ..errors import EngineError
from ..platform.engines import Editor, Explain, Features, Listener, Posted, disregard
from . import assets


async def features() -> Features:
    return Features(**(await assets.import_js("engine/bridge.js")).features().to_py())


async def start_worker(
    explain: Explain,
    blobs: Sequence[Any],
    extras: Mapping[str, Any],
    params: Mapping[str, Any],
    config: Mapping[str, object],
) -> Worker:
    """A worker that has begun to load. See `Order` in static/engine/launch.js."""
    head_start = await assets.import_js("engine/head-start.js")
    order = {"blobs": blobs, "extras": extras, "params": params, "config": config}
    return Worker(head_start.bridgeFor(_plain(order)), explain)


def _plain(value: object) -> Any:
    return to_js(value, dict_converter=js.Object.fromEntries)


class Worker:
    """One engine worker. Calls run in the order made, whether or not anyone awaits them."""

    def __init__(self, bridge: Any, explain: Explain) -> None:
        self._explain = explain
        self.listener: Listener | None = None
        """Hears the hooks' events."""
        self._on_event = create_proxy(self._dispatch)
        self._editor: list[Any] = []
        self.bridge = bridge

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

    async def finish_loading(self) -> dict[str, Any]:
        """wllama's description of the model. On failure, `success` is false: see the log."""
        self.bridge.listen(self._on_event)
        try:
            loaded: dict[str, Any] = json.loads(await self.bridge.loaded)
        except JsException as error:
            return {"success": False, "message": error.message}
        return loaded | {"early": self.bridge.startedEarly}

    async def post(
        self,
        slot: int,
        plan: Mapping[str, Any],
        action: str,
        fields: Mapping[str, Any],
        files: Sequence[bytes],
    ) -> Posted:
        """Put a request into a slot of the server. `fields` are in wllama's wire format."""
        plan_text, body = json.dumps(plan), json.dumps(fields)
        posting = self.bridge.post(slot, plan_text, action, body, to_js(list(files)))
        try:
            answer = json.loads(await self._wait(asyncio.shield(posting)))
        except asyncio.CancelledError:
            posting.add_done_callback(self._cancel_posted)
            raise
        if not answer["success"]:
            raise EngineError(f"The engine refused the request: {answer['message']}.")
        return Posted(answer["req_id"], answer["tokens"], answer["length"], answer["unread"])

    def _cancel_posted(self, posting: asyncio.Future[str]) -> None:
        if not posting.exception():
            self.cancel(json.loads(posting.result())["req_id"])

    def step(self, request_id: int) -> asyncio.Future[str]:
        """Queue the evaluation of one batch or token. `outcome` reads what it gave."""
        queued: asyncio.Future[str] = self.bridge.step(request_id)
        return queued

    async def outcome(self, step: asyncio.Future[str]) -> dict[str, Any]:
        answer: dict[str, Any] = json.loads(await self._wait(step))
        return answer

    async def read(self, slot: int, request_id: int) -> dict[str, Any]:
        """The outcome that a side request has waiting."""
        return await self.outcome(self.bridge.read(slot, request_id))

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
        self.bridge.cancel(request_id).add_done_callback(disregard)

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
            if not self.ended and (cause := self._explain(self.take_log())):
                raise cause from None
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
