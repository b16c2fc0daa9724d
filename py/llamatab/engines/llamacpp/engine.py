"""The llama.cpp engine: requests, and recovery when its worker or its GPU fails."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from typing import Any

from ...errors import EngineError, ModelError, OptionError, UnsupportedError
from ...platform.engines import Editor, Posted
from ...progress import OnProgress, Progress
from .. import wording
from ..framing import probe_frame
from ..literal import Marker, control_spellings
from ..protocol import Branch, Capabilities, Delta, Device, Finish, Frame, Hook, Json, Request
from . import drafts
from .batched import BatchedReplies
from .infill import infill_prompt
from .instance import REPLY_SLOTS, Instance, launch
from .kv_cache import flush
from .lane_cache import LaneCache
from .lanes import MOST_SEQUENCES, Lanes
from .load_params import supports_tools, template_in_use
from .reply import Reply
from .request_body import OPTIONS, request_body
from .setup import Setup

_TOOL_OPTIONS = {"tools", "tool_choice", "parallel_tool_calls"}
_MARK = "\ufdd1"  # a noncharacter, which no text holds
_COSTLY_SEQUENCES = 16  # the default limit where each sequence takes memory of its own


class LlamaCpp:
    name = "llama.cpp"

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._closed = False
        self._scores: Any = None
        self._restarting = asyncio.Lock()
        self._reserved: int = setup.options.get("max_sequences", 0)
        """How many sequences the context is made for, beside the server's."""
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
        default = MOST_SEQUENCES if self._lane_cache.is_plain else _COSTLY_SEQUENCES
        self._lanes = Lanes(self._running_cache, self._reserved or default)
        self._batched = BatchedReplies(self._lanes)
        ranks = options.get("pooling_type") == "rank"
        params = self._setup.params()
        template = template_in_use(params, self.info.chat_template)
        self._call_opener = wording.call_opener(template)
        # The server would drop these without a word.
        ignored = set() if supports_tools(params, template) else set(_TOOL_OPTIONS)
        if self._setup.projector is not None:
            ignored.add("n_cache_reuse")
        self.capabilities = Capabilities(
            options=OPTIONS - ignored,
            generation=not options.get("embeddings"),
            tokens=True,
            processors=self._setup.features.isolated or self._setup.suspends,
            sequences=not options.get("embeddings"),
            reasoning=wording.may_reason(template + (self.info.chat_template or "")),
            images=loaded["has_image_input"],
            audio=loaded["has_audio_input"],
            embeddings=bool(options.get("embeddings")) and not ranks,
            rerank=ranks,
        )

    async def _launch(self, on_progress: OnProgress | None = None) -> None:
        lanes = self._reserved + 1
        if self._setup.gpu_layers:
            try:
                instance = await launch(self._setup, on_progress, lanes)
            except (ModelError, EngineError) as error:
                self._leave_gpu(f"loading on the GPU failed ({error})")
            else:
                if not instance.report["offloaded_layers"]:
                    self._leave_gpu("the engine offloaded no layer to the GPU")
                return self._use(instance)
        return self._use(await launch(self._setup, on_progress, lanes))

    def _use(self, instance: Instance) -> None:
        self.instance = instance
        self.report = instance.report
        self.device: Device = "webgpu" if instance.report["offloaded_layers"] else "cpu"
        self._lane_cache = LaneCache(instance, self._setup)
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
        if self._closed:
            raise EngineError("The engine stopped: the model was closed.")
        return self.instance

    async def _running_cache(self) -> LaneCache:
        await self._running()
        return self._lane_cache

    @property
    def has_room(self) -> bool:
        return self._lane_cache.is_plain or self._reserved > 0

    async def make_room(self) -> None:
        await flush()
        async with self._restarting:
            if not (self.has_room or self._closed):
                self.instance.worker.close()
                self._reserved = self._lanes.limit
                try:
                    await self._launch()
                except BaseException:
                    self._reserved = 0  # so that the model still chats
                    raise

    @property
    def free_branches(self) -> int:
        return self._lanes.free

    def open_branch(self) -> Branch:
        return self._lanes.open()

    def batch_width(self, request: Request) -> int:
        # Only the home slot keeps its state on disk, and can go on without Python.
        prefers_home = request.cache_key is not None or request.max_delay
        alone = prefers_home or self._needs_home(request) or not self.has_room
        return 1 if alone else min(len(REPLY_SLOTS), self._lanes.free + self._batched.count)

    def _needs_home(self, request: Request) -> str:
        """What a request uses that only the server's own evaluation can do, if anything."""
        uses = {
            "images or sound": request.has_media,
            "a draft model": self._setup.draft,
            "context_shift": self._setup.options.get("context_shift"),
            "lora_scales": "lora_scales" in request.options,
            "n_cache_reuse": request.options.get("n_cache_reuse"),
        }
        return next((name for name, used in uses.items() if used), "")

    async def generate(
        self, request: Request, hook: Hook | None
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        scales, adapters = request.options.get("lora_scales", ()), len(self._setup.loras)
        if len(scales) > adapters:
            raise OptionError(
                f"lora_scales has {len(scales)} scales, and {adapters} adapters are loaded. "
                "Load adapters with lora=."
            )
        if hook and hook.is_async:
            if obstacle := self._needs_home(request):
                raise UnsupportedError(
                    f"An async processor cannot be combined with {obstacle}. Use a plain def."
                )
            await self.make_room()
            request = replace(request, batched=True)
        request = await self._with_infill(request)
        reply = Reply(request, hook, self.vocab)
        while True:
            instance = await self._running()
            try:
                async with aclosing(self._attempt(instance, request, reply, hook)) as events:
                    async for event in events:
                        yield event
                return
            except EngineError:
                if self._closed or not instance.failed_on_gpu:
                    raise

    def _attempt(
        self, instance: Instance, request: Request, reply: Reply, hook: Hook | None
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        body, plan, files = self._prepare(request)
        plan |= reply.plan(one_call=body.get("parallel_tool_calls") is False)
        draft = drafts.plan(request, self._setup, self._lane_cache, steered=hook is not None)
        if request.batched:
            return self._batched.generate(instance, self._lane_cache, body, plan, reply)
        plan |= {"steer": hook is not None, "draft": draft}
        return self._alone(instance, request, reply, body, plan, files)

    async def _alone(
        self,
        instance: Instance,
        request: Request,
        reply: Reply,
        body: Json,
        plan: Json,
        files: list[bytes],
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        # Moving cells would move them for the sequences that share them too.
        await self._lanes.tidy(forget=bool(request.options.get("n_cache_reuse")))
        plain = not files and "lora_scales" not in request.options
        await instance.kv_cache.switch_to(request.cache_key if plain else None)
        editor = None
        if plan["steer"]:
            reply.scores = self._score_buffer()
            editor = Editor(reply.scores, reply.edit, reply.warm_up)
        steps = instance.steps(
            "completion",
            body,
            on_posted=reply.begin,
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
                        instance.kv_cache.save_soon(event.prompt_tokens + event.completion_tokens)
                        yield event
                        return
                    yield event

    def _prepare(self, request: Request) -> tuple[Json, Json, list[bytes]]:
        """The server's request, the hooks' orders about its prompt, and its media."""
        plan: Json = {}
        if not isinstance(request.prompt, str | None):
            plan["prompt"] = list(request.prompt)
            request = replace(request, prompt="a")  # the hooks put the tokens in its place
        if request.messages is not None and request.options.get("literal_text"):
            marker, controls = self._literal
            marked = marker.messages(request.messages)
            if marked != list(request.messages):
                plan["literal"] = {"mark": _MARK, "tokens": controls}
                request = replace(request, messages=marked)
        media = self.instance.loaded["media_marker"]
        body, files = request_body(request, media_marker=media, call_opener=self._call_opener)
        # Our sampling hook is the logit-bias sampler, which runs only if it has an entry.
        body["logit_bias"] = body.get("logit_bias") or [[0, 0.0]]
        return body | {"stream": True, "timings_per_token": True}, plan, files

    @cached_property
    def _literal(self) -> tuple[Marker, list[int]]:
        """What marks the spellings of control tokens and of media, and those tokens."""
        spellings = control_spellings(self.vocab)
        pieces = {spelling.encode() for spelling in spellings if spelling}
        tokens = [token for token, piece in enumerate(self.vocab.pieces) if piece in pieces]
        return Marker({*spellings, self.instance.loaded["media_marker"]}, _MARK), tokens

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
        return (await self._measure(request)).length

    async def prompt_tokens(self, request: Request) -> list[int]:
        return (await self._measure(request)).tokens

    async def frame(self, request: Request) -> Frame:
        async def render(probe: Request) -> str:
            return self.vocab.decode(await self.prompt_tokens(probe))

        return await probe_frame(request, render)

    async def _measure(self, request: Request) -> Posted:
        instance = await self._running()
        return await instance.measure(*self._prepare(request))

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
