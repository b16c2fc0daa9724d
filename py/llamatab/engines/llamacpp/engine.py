"""The llama.cpp engine: requests, and recovery when its worker or its GPU fails."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from ...errors import EngineError, ModelError, OptionError
from ...platform.engines import Editor
from ...progress import OnProgress, Progress
from ..protocol import Capabilities, Delta, Device, Finish, Hook, Json, Request
from .infill import infill_prompt
from .instance import Instance, launch
from .kv_cache import KvCache, flush
from .load_params import call_opener, supports_tools
from .reply import Reply
from .request_body import OPTIONS, request_body
from .setup import Setup

_TOOL_OPTIONS = {"tools", "tool_choice", "parallel_tool_calls"}


class LlamaCpp:
    name = "llama.cpp"

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._closed = False
        self._scores: Any = None
        self._restarting = asyncio.Lock()
        self.info = setup.info
        self.notices = list(setup.notices)

    async def start(self, on_progress: OnProgress | None) -> None:
        await self._launch(on_progress)
        loaded, options = self.instance.loaded, self._setup.options
        try:
            self.vocab = await self.instance.read_vocab()
        except BaseException:
            self.instance.worker.close()
            raise
        self.n_ctx: int = loaded["n_ctx"]
        ranks = options.get("pooling_type") == "rank"
        params, template = self._setup.params(), self.info.chat_template
        has_tools = supports_tools(params, template)
        self._call_opener = call_opener(params, template)
        # The server would drop these without a word.
        ignored = set() if has_tools else set(_TOOL_OPTIONS)
        if self._setup.projector is not None:
            ignored.add("n_cache_reuse")
        self.capabilities = Capabilities(
            options=OPTIONS - ignored,
            generation=not options.get("embeddings"),
            tokens=True,
            processors=self._setup.features.isolated or self._setup.suspends,
            images=loaded["has_image_input"],
            audio=loaded["has_audio_input"],
            embeddings=bool(options.get("embeddings")) and not ranks,
            rerank=ranks,
        )

    async def _launch(self, on_progress: OnProgress | None = None) -> None:
        if self._setup.gpu_layers:
            try:
                instance = await launch(self._setup, on_progress)
            except (ModelError, EngineError) as error:
                self._leave_gpu(f"loading on the GPU failed ({error})")
            else:
                if not instance.report["offloaded_layers"]:
                    self._leave_gpu("the engine offloaded no layer to the GPU")
                return self._use(instance)
        return self._use(await launch(self._setup, on_progress))

    def _use(self, instance: Instance) -> None:
        self.instance = instance
        self.report = instance.report
        self.device: Device = "webgpu" if instance.report["offloaded_layers"] else "cpu"
        self._kv_cache = KvCache(instance.worker, self._setup)
        if self._closed:
            instance.worker.close()

    def _leave_gpu(self, reason: str) -> None:
        self.notices.append(f"Running on the CPU: {reason}.")
        self._setup = self._setup.on_cpu()

    async def _running(self) -> Instance:
        """The instance, started afresh if its worker has ended."""
        async with self._restarting:
            if (reason := self.instance.worker.ended) and not self._closed:
                self.instance.worker.close()
                if self._setup.gpu_layers:
                    self._leave_gpu(reason)
                await self._launch()
        return self.instance

    async def generate(
        self, request: Request, hook: Hook | None
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        scales, adapters = request.options.get("lora_scales", ()), len(self._setup.loras)
        if len(scales) > adapters:
            raise OptionError(
                f"lora_scales has {len(scales)} scales, and {adapters} adapters are loaded. "
                "Load adapters with lora=."
            )
        request = await self._with_infill(request)
        reply = Reply(request, hook, self._score_buffer() if hook else None)
        while True:
            try:
                async with aclosing(self._attempt(request, reply)) as events:
                    async for event in events:
                        yield event
                return
            except EngineError:
                gpu_failed = self.device == "webgpu" and self.instance.worker.ended
                if self._closed or not gpu_failed:
                    raise

    async def _attempt(
        self, request: Request, reply: Reply
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        instance = await self._running()
        body, files = self._body(request)
        plan = reply.plan(one_call=body.get("parallel_tool_calls") is False)
        if not isinstance(request.prompt, str | None):
            plan["prompt"] = list(request.prompt)
        plain = not files and "lora_scales" not in request.options
        await self._kv_cache.switch_to(request.cache_key if plain else None)
        editor = None if reply.scores is None else Editor(reply.scores, reply.edit, reply.warm_up)
        steps = instance.steps(
            "completion",
            body,
            plan=plan,
            listener=reply.listen,
            editor=editor,
            files=files,
            delay=request.max_delay,
        )
        async with aclosing(steps):
            async for result in steps:
                if reply.error:
                    raise reply.error
                for event in reply.events(result, instance.report["n_batch"]):
                    if isinstance(event, Finish):
                        self._kv_cache.save_soon(event.prompt_tokens + event.completion_tokens)
                        yield event
                        return
                    yield event

    def _body(self, request: Request) -> tuple[Json, list[bytes]]:
        if not isinstance(request.prompt, str | None):
            request = replace(request, prompt="a")  # the hooks put the tokens in its place
        marker = self.instance.loaded["media_marker"]
        body, files = request_body(request, media_marker=marker, call_opener=self._call_opener)
        # Our sampling hook is the logit-bias sampler, which runs only if it has an entry.
        body["logit_bias"] = body.get("logit_bias") or [[0, 0.0]]
        return body | {"stream": True, "timings_per_token": True}, files

    async def _with_infill(self, request: Request) -> Request:
        options = dict(request.options)
        if (suffix := options.pop("suffix", None)) is None:
            return request
        before = request.prompt or ""
        if isinstance(before, str):
            before = await self.tokenize(before, add_bos=False, special=False)
        after = await self.tokenize(suffix, add_bos=False, special=False)
        loaded = self.instance.loaded
        start = [loaded["token_bos"]] if loaded["add_bos_token"] else []
        prompt = start + infill_prompt(before, after, self.vocab, self.info.metadata)
        return replace(request, prompt=prompt, options=options)

    def _score_buffer(self) -> Any:
        if self._scores is None:
            import numpy as np

            self._scores = np.empty(len(self.vocab), np.float32)
        return self._scores

    async def tokenize(self, text: str, *, add_bos: bool, special: bool) -> list[int]:
        worker = (await self._running()).worker
        asked = {"text": text, "addSpecial": add_bos, "parseSpecial": special}
        return list(await worker.command("tokenize", asked))

    async def count_tokens(self, request: Request) -> int:
        instance = await self._running()
        return await instance.measure(*self._body(request))

    async def embed(self, text: str, *, normalize: bool) -> tuple[list[Any], int]:
        body = {"input": text, "embd_normalize": -1}
        result, tokens = await (await self._running()).result("embedding", body)
        rows = result["data"][0]["embedding"]
        if normalize:
            rows = [_unit_length(row) for row in rows]
        own = self.info.metadata.get(f"{self.info.architecture}.pooling_type")
        pooled = self._setup.options.get("pooling_type", own) not in (None, 0, "none")
        return rows[0] if pooled else rows, tokens

    async def rerank(self, query: str, document: str) -> tuple[float, int]:
        body = {"query": query, "document": document}
        result, tokens = await (await self._running()).result("rerank", body)
        return result["score"], tokens

    async def close(self) -> None:
        self._closed = True
        try:
            await flush()
        finally:
            self.instance.worker.close()


def _unit_length(vector: list[float]) -> list[float]:
    length = math.hypot(*vector) or 1.0
    return [value / length for value in vector]
