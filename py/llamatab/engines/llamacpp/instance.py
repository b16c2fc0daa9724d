"""One running copy of the engine, with a model loaded."""

from __future__ import annotations

import asyncio
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from ...errors import ContextOverflowError, EngineError, LlamatabError, ModelError, OptionError
from ...platform.engines import Editor, Listener, disregard
from ...progress import OnProgress, Progress
from ...vocab import Vocab
from ..protocol import Json
from .setup import Setup

if TYPE_CHECKING:
    from ...browser.wllama import Worker

_ACTIONS = {"completion": "cmpl_req", "embedding": "embd_req", "rerank": "rrnk_req"}


class _PromptLength:
    length: int | None = None

    def __call__(self, event: str, value: Any) -> None:
        if event == "prompt":
            self.length = value.length


class Instance:
    def __init__(self, worker: Worker, loaded: Json, report: Json) -> None:
        self.worker = worker
        self.loaded = loaded
        """wllama's description of the model and its context."""
        self.report = report

    async def steps(
        self,
        action: str,
        body: Json,
        *,
        plan: Json | None = None,
        listener: Listener | None = None,
        editor: Editor | None = None,
        files: Sequence[bytes] = (),
        delay: float = 0,
    ) -> AsyncGenerator[Any, None]:
        """Run a request, one batch or token a step, and yield each step's result or None.

        `plan` tells the hooks what to do (see static/engine/hooks.js); `listener` hears them.
        Results after the first may come in bursts, `delay` seconds apart.
        """
        # Waiting here also lets the last step of a cancelled request pass unheard.
        await self.worker.command("plan", plan or {})
        self.worker.take_log()
        fields = {"data_json": json.dumps(body), "is_chat": "messages" in body, "is_asr": False}
        try:
            request_id = await self.worker.begin(action, _ACTIONS[action], files, **fields)
        except EngineError as error:
            if raised := re.search(r"Jinja Exception: (.*)", str(error)):
                raise EngineError(
                    f"The model's chat template refused these messages: {raised[1]}. Change "
                    'them to suit it, or load with chat_template="chatml".'
                ) from None
            raise
        self.worker.listener = listener
        self.worker.set_editor(editor)
        more = True
        try:
            # An editor needs Python at every token.
            async with aclosing(self._outcomes(request_id, 0 if editor else delay)) as outcomes:
                while more:
                    step = await anext(outcomes)
                    result, more = json.loads(step["data_json"] or "null"), step["has_more"]
                    if step["is_error"]:
                        raise _refusal(result, self.worker.take_log())
                    yield result
        finally:
            self.worker.listener = None
            self.worker.set_editor(None)
            if more:
                self.worker.cancel(request_id)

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
        prompt = _PromptLength()
        results = [result async for result in self.steps(action, body, listener=prompt)]
        return results[-1], prompt.length or 0

    async def measure(self, body: Json, files: Sequence[bytes] = ()) -> int:
        """The length of a request's prompt, found without evaluating it."""
        prompt = _PromptLength()
        steps = self.steps("completion", body, plan={"measure": True}, listener=prompt, files=files)
        try:
            async for _ in steps:
                pass
        except EngineError:
            # The hook ends the request by calling its prompt invalid.
            if prompt.length is None:
                raise
        return prompt.length or 0

    async def read_vocab(self) -> Vocab:
        table = await self.worker.command("vocab", self.loaded["n_vocab"])
        text = bytes(table["bytes"])
        pieces = [text[start:end] for start, end in pairwise([0, *table["ends"]])]
        return Vocab(pieces, ends=self.loaded["list_tokens_eog"], special=table["special"])


def _refusal(error: Json, log: list[tuple[str, str]]) -> LlamatabError:
    message = str(error.get("message", error)).rstrip(".")
    if error.get("type") == "exceed_context_size_error":
        return ContextOverflowError(
            f"The prompt has {error['n_prompt_tokens']:,} tokens, and the context holds "
            f"{error['n_ctx']:,}, the reply included. Shorten it, or load with a larger n_ctx."
        )
    if "too large to process" in message:
        return ContextOverflowError(f"The {message}. Shorten it, or load with a larger n_ctx.")
    if cause := re.search(r"error parsing grammar: (.*)", "\n".join(text for _, text in log)):
        return OptionError(f"The grammar is not valid GBNF: {cause[1]:.200}. Correct it.")
    return EngineError(f"The engine refused the request: {message}.")


async def launch(setup: Setup, on_progress: OnProgress | None) -> Instance:
    """Start a worker and load the model. Nothing is left behind if that fails or is cancelled."""
    from ...browser import wllama

    worker = await wllama.start_worker()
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
    build = {
        "compat": setup.compat,
        "kernels": setup.options.get("kernels", True),
        "suspend": setup.suspends,
        "draft": bool(setup.draft),
    }
    loaded = await worker.load(blobs, extras, setup.params(), build)
    log = worker.take_log()
    if not loaded["success"]:
        raise _load_failure(setup, log, loaded.get("message"))
    if on_progress:
        on_progress(Progress("load", total, total))

    offloads = re.findall(r"offloaded (\d+)/(\d+) layers", "\n".join(text for _, text in log))
    kernels = await worker.command("kernels")
    report = {
        "build": "compat" if setup.compat else "main",
        "threads": setup.options["n_threads"],
        "offloaded_layers": int(offloads[0][0]) if offloads else 0,
        "kernels": kernels | {"reason": kernels["reason"] or None},  # not JS's null
        "n_batch": loaded["n_batch"],
        "n_ubatch": loaded["n_ubatch"],
        "log": [text for _, text in log],
    }
    instance = Instance(worker, loaded, report)
    if setup.features.isolated:
        await worker.share_memory(loaded["n_vocab"], report["threads"])
    # A first request shows the hooks where the vocabulary, the context and the slot are.
    await instance.measure({"prompt": "a"})
    return instance


def _load_failure(setup: Setup, log: list[tuple[str, str]], message: str | None) -> ModelError:
    errors = [text.strip() for level, text in log if level == "error"]
    cause = next((text for text in errors if not text.startswith("Stack trace")), message)
    fit = setup.cpu_fit
    remedy = fit.message if fit.verdict != "fits" else "Check the file and the load options."
    return ModelError(f"llama.cpp could not load {setup.info.name}: {cause}. {remedy}")
