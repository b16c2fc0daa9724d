"""One running copy of the engine, with a model loaded."""

from __future__ import annotations

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from struct import Struct
from typing import TYPE_CHECKING, Any

from ...errors import ModelError
from ...platform.engines import Editor, Listener, Posted, disregard
from ...progress import OnProgress, Progress
from ...vocab import Vocab
from .. import wording
from ..protocol import Json
from .kv_cache import KvCache
from .setup import Setup

if TYPE_CHECKING:
    from ...browser.wllama import Worker

# The server's slots: see static/engine/hooks/server.js.
_HOME, _MEASURING = 0, 1
REPLY_SLOTS = range(2, 18)
_ACTIONS = {"completion": "cmpl_req", "embedding": "embd_req", "rerank": "rrnk_req"}


class Instance:
    def __init__(self, worker: Worker, setup: Setup, loaded: Json, report: Json) -> None:
        self.worker = worker
        self.loaded = loaded
        """wllama's description of the model and its context."""
        self.report = report
        self.kv_cache = KvCache(worker, setup)
        self.at_home = False
        """Whether a request is using the home slot, and so sequence 0."""

    @property
    def failed_on_gpu(self) -> bool:
        return bool(self.report["offloaded_layers"] and self.worker.ended)

    async def post(
        self, slot: int, action: str, body: Json, plan: Json, files: Sequence[bytes] = ()
    ) -> Posted:
        """`plan` tells the hooks what to do: see static/engine/hooks/request.js."""
        fields = {"data_json": json.dumps(body), "is_chat": "messages" in body, "is_asr": False}
        return await self.worker.post(
            slot, plan, action, {"_name": _ACTIONS[action], **fields}, files
        )

    async def read(self, slot: int, posted: Posted) -> Any:
        """The result that a side request has waiting."""
        return self._result(await self.worker.read(slot, posted.id))

    def _result(self, step: Json) -> Any:
        result = json.loads(step["data_json"] or "null")
        if step["is_error"]:
            raise wording.refusal(result, self.worker.take_log())
        return result

    async def steps(
        self,
        action: str,
        body: Json,
        *,
        on_posted: Callable[[Posted], None],
        plan: Json | None = None,
        listener: Listener | None = None,
        editor: Editor | None = None,
        files: Sequence[bytes] = (),
        delay: float = 0,
    ) -> AsyncGenerator[Any, None]:
        """Run a request in the home slot, and yield the result of each batch or token, or None.

        `listener` hears the hooks. Results after the first may come in bursts, `delay` seconds
        apart.
        """
        posted, more, self.at_home = None, True, True
        try:
            # Waiting here also lets the last step of a cancelled request pass unheard.
            posted = await self.post(_HOME, action, body, plan or {}, files)
            if not posted.unread:
                on_posted(posted)
            self.worker.listener = listener
            self.worker.set_editor(editor)
            # An editor needs Python at every token.
            async with aclosing(self._outcomes(posted.id, 0 if editor else delay)) as outcomes:
                while more:
                    step = await anext(outcomes)
                    more = step["has_more"]
                    yield self._result(step)
        finally:
            self.at_home, self.worker.listener = False, None
            self.worker.set_editor(None)
            if posted and more:
                self.worker.cancel(posted.id)

    async def _outcomes(self, request_id: int, delay: float) -> AsyncGenerator[Json, None]:
        flowing = False
        queued: deque[asyncio.Future[str]] = deque()
        try:
            while not (flowing and delay):
                # Once tokens flow, the engine starts on the next while Python handles the last.
                while len(queued) < (2 if flowing else 1):
                    queued.append(self.worker.step(request_id))
                step = await self.worker.outcome(queued.popleft())
                flowing = step["data_json"] not in ("", "null")
                yield step
        finally:
            for unread in queued:
                unread.add_done_callback(disregard)
        async with aclosing(self.worker.bursts(request_id, delay)) as steps:
            async for step in steps:
                yield step

    async def result(self, action: str, body: Json) -> tuple[Any, int]:
        """A request's last result, and the length of its prompt."""
        posts: list[Posted] = []
        results = [result async for result in self.steps(action, body, on_posted=posts.append)]
        return results[-1], posts[0].length

    async def measure(self, body: Json, plan: Json, files: Sequence[bytes] = ()) -> Posted:
        """A request's prompt, found without evaluating it. Other requests may be under way."""
        posted = await self.post(_MEASURING, "completion", body, plan | {"measure": True}, files)
        # The hook ends the request by calling its prompt invalid.
        refusal = await asyncio.shield(self.worker.read(_MEASURING, posted.id))
        if not posted.length:
            self._result(refusal)
        return posted

    async def read_vocab(self) -> Vocab:
        table = await self.worker.command("vocab", self.loaded["n_vocab"])
        pieces = list(Struct(table["layout"]).unpack(table["bytes"]))
        return Vocab(pieces, ends=self.loaded["list_tokens_eog"], special=table["special"])


async def launch(setup: Setup, on_progress: OnProgress | None, lanes: int = 1) -> Instance:
    """Start a worker and load the model. Nothing is left behind if that fails or is cancelled.

    `lanes` is the number of sequences that the context is made for.
    """
    from ...browser import wllama

    config = {
        "compat": setup.compat,
        "kernels": setup.options.get("kernels", True),
        "mapped": setup.maps_files,
        "suspend": setup.suspends,
        "draft": draft_source(setup),
        "embeddings": bool(setup.options.get("embeddings")),
        "slots": REPLY_SLOTS.stop,
        "lanes": lanes,
    }
    params = setup.params() | {"n_parallel": REPLY_SLOTS.stop}
    worker = await wllama.start_worker(wording.exception, *setup.files(), params, config)
    try:
        return await _load(worker, setup, on_progress)
    except BaseException:
        worker.close()
        raise


async def _load(worker: Worker, setup: Setup, on_progress: OnProgress | None) -> Instance:
    blobs, extras = setup.files()
    total = sum(blob.size for blob in [*blobs, *extras.values()])
    read = 0

    def listen(event: str, size: Any) -> None:
        nonlocal read
        if event == "read" and on_progress:
            before, read = read, min(read + int(size), total)
            if before * 100 // total != read * 100 // total:
                with suppress(Exception):  # raising here would unwind through wllama
                    on_progress(Progress("load", read, total))

    worker.listener = listen
    if on_progress:
        on_progress(Progress("load", 0, total))
    loaded = await worker.finish_loading()
    log = worker.take_log()
    if not loaded["success"]:
        raise _load_failure(setup, log, loaded.get("message"))
    if on_progress:
        on_progress(Progress("load", total, total))

    kernels = await worker.command("kernels")
    report = {
        "build": "compat" if setup.compat else "main",
        "threads": setup.options["n_threads"],
        "offloaded_layers": wording.offloaded_layers(log),
        "kernels": kernels | {"reason": kernels["reason"] or None},  # not JS's null
        "n_batch": loaded["n_batch"],
        "n_ubatch": loaded["n_ubatch"],
        "started_early": loaded["early"],
        "cache": await worker.command("describeCache"),
        "heap_bytes": await worker.command("heapBytes"),
        "log": [text for _, text in log],
    }
    instance = Instance(worker, setup, loaded, report)
    if setup.features.isolated:
        await worker.share_memory(loaded["n_vocab"], report["threads"])
    # A first request shows the hooks where the vocabulary and a slot's tokens are.
    await instance.measure({"prompt": "a"}, {})
    return instance


def draft_source(setup: Setup) -> str:
    """Where the server is set up to get drafts from: "model", "ngram" or ""."""
    if setup.draft:
        return "model"
    return "" if setup.options.get("embeddings") or setup.projector else "ngram"


def _load_failure(setup: Setup, log: wording.Log, message: str | None) -> ModelError:
    cause = next(iter(wording.errors(log)), message)
    fit = setup.cpu_fit
    remedy = fit.message if fit.verdict != "fits" else "Check the file and the load options."
    return ModelError(f"llama.cpp could not load {setup.info.name}: {cause}. {remedy}")
