"""web-llm's runtime, reduced to what an engine needs: tokens in, raw logits out.

This reaches below web-llm's public API, to the pipeline of the pinned version. The public calls
show a processor only masked logits and no prompt, and cannot take a token back.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import js
from pyodide.ffi import JsException, create_proxy, to_js

from ..platform.engines import WebLlmError
from . import assets

_MODULE = "runtime/vendor/web-llm.js"


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except JsException as error:
        raise WebLlmError(error.name, error.message) from None


def _plain(value: Any, fields: list[str] | None = None) -> Any:
    return json.loads(js.JSON.stringify(value, to_js(fields)))


def absolute(name: str, folder: str) -> str:
    """A file's URL exactly as web-llm spells it, which is the key of its cache."""
    try:
        return str(js.URL.new(name, folder).href)
    except JsException:
        return folder + name


async def prebuilt_models() -> list[dict[str, Any]]:
    return list(_plain((await assets.import_js(_MODULE)).prebuiltAppConfig.model_list))


async def load(record: Mapping[str, Any], on_progress: Callable[[bool, float], None]) -> Runtime:
    """Load the model of a web-llm record. Progress is (downloading, fraction of the weights)."""
    module = await assets.import_js(_MODULE)
    await assets.import_js("gpu/nudge.js")
    listener = create_proxy(lambda it: on_progress(it.text.startswith("Fetching"), it.progress))
    config = {"appConfig": {"model_list": [dict(record)], "cacheBackend": "opfs"}}
    engine = module.MLCEngine.new(to_js(config | {"initProgressCallback": listener}))
    loading = engine.reload(record["model_id"])
    try:
        with _translated():
            await asyncio.shield(loading)
    except BaseException:
        if controller := engine.reloadController:
            controller.abort()
        # Only downloads can be aborted. A later stage runs to its end, and is freed then.
        loading.add_done_callback(lambda done: _discard(engine, listener, done))
        raise
    pipeline = engine.loadedModelIdToPipeline.get(record["model_id"])
    return Runtime(engine, pipeline, listener)


def _discard(engine: Any, listener: Any, loading: asyncio.Future[Any]) -> None:
    failed = loading.exception() is not None
    engine.unload().add_done_callback(lambda done: done.exception())
    if not failed:  # After one failed download, the others go on reporting.
        listener.destroy()


class Runtime:
    """One loaded model. Its owner makes one call at a time."""

    def __init__(self, engine: Any, pipeline: Any, listener: Any) -> None:
        self._engine = engine
        self._pipeline = pipeline
        self._listener = listener
        self._plain_tokenizer: Any = None
        self.gpu_device = pipeline.tvm.lib.webGPUContext.device
        self._lost: asyncio.Future[Any] = asyncio.ensure_future(self.gpu_device.lost)
        self.config: dict[str, Any] = _plain(pipeline.config)
        self.chunk_size = int(pipeline.prefillChunkSize)

    @property
    def lost(self) -> bool:
        return self._lost.done()

    async def forward(self, tokens: Sequence[int], scores: Any) -> None:
        """Append at most `chunk_size` tokens, and fill `scores` with the logits that follow."""
        pipeline = self._pipeline
        with _translated():
            if len(tokens) == 1:
                logits = await pipeline.forwardDecodeToken(tokens[0])
            else:
                logits = await pipeline.forwardKnownTokens(to_js(list(tokens)), True)
            with self._scope():
                on_cpu = pipeline.updateLogitsOnCPU(logits)
            logits.dispose()
            await self._unless_lost(pipeline.device.sync())
            on_cpu.toArray().assign_to(scores)

    async def _unless_lost(self, work: Awaitable[Any]) -> None:
        future = asyncio.ensure_future(work)
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([future, self._lost], return_when=asyncio.FIRST_COMPLETED)
        if self.lost:
            raise WebLlmError("DeviceLostError", "the GPU device was lost")
        future.result()

    def drop(self, count: int) -> bool:
        """Forget the last `count` tokens. False for a model whose state cannot go back."""
        pipeline = self._pipeline
        if pipeline.kvStateKind != "kv_cache":
            return False
        try:
            pop = pipeline.getKVCheckpointFunc("vm.builtin.kv_state_popn")
        except JsException:
            return False
        with _translated(), self._scope():
            scalar = pipeline.tvm.scalar
            pop(pipeline.kvCache, scalar(0, "int64"), scalar(count, "int32"))
        pipeline.filledKVCacheLength -= count
        return True

    def clear(self) -> None:
        with _translated():
            self._pipeline.resetChat()

    @contextmanager
    def _scope(self) -> Iterator[None]:
        self._pipeline.tvm.beginScope()
        try:
            yield
        finally:
            self._pipeline.tvm.endScope()

    def encode(self, text: str) -> list[int]:
        """Token ids, with the names of control tokens read as those tokens."""
        return list(self._pipeline.tokenizer.encode(text).to_py())

    async def encode_plain(self, text: str, tokenizer_file: Any) -> list[int]:
        """Token ids, with the names of control tokens read as text."""
        if self._plain_tokenizer is None:
            description = js.JSON.parse(await tokenizer_file.text())
            description.added_tokens = to_js([t for t in description.added_tokens if not t.special])
            data = js.TextEncoder.new().encode(js.JSON.stringify(description))
            self._plain_tokenizer = await self._pipeline.tokenizer.constructor.fromJSON(data.buffer)
        return list(self._plain_tokenizer.encode(text).to_py())

    def token_names(self) -> list[str]:
        """Each token as the tokenizer's file spells it."""
        tokenizer = self._pipeline.tokenizer
        ids = to_js(list(range(tokenizer.getVocabSize())))
        return list(_plain(ids.map(js.Reflect.get(tokenizer, "idToToken"), tokenizer)))

    async def start_grammar(self, response_format: Mapping[str, str]) -> None:
        settings = to_js({"response_format": dict(response_format)})
        with _translated():
            if compiling := self._pipeline.prepareGrammarMatcherForSampling(settings):
                await compiling

    async def grammar_mask(self) -> bytes:
        """One bit for each token, lowest first: set if the grammar allows it next."""
        with _translated():
            return bytes((await self._pipeline.grammarMatcher.getNextTokenBitmask()).to_bytes())

    def grammar_accept(self, token: int) -> bool:
        with _translated():
            return bool(self._pipeline.grammarMatcher.acceptToken(token))

    async def close(self) -> None:
        if self._plain_tokenizer is not None:
            self._plain_tokenizer.dispose()
        if not self.lost:  # web-llm unloads by itself when the device goes.
            with suppress(JsException):
                await self._engine.unload()
        self._listener.destroy()

    @staticmethod
    async def added_tokens(tokenizer_file: Any) -> list[dict[str, Any]]:
        """The tokens that a tokenizer.json adds. The file is large, so it stays out of Python."""
        added = getattr(js.JSON.parse(await tokenizer_file.text()), "added_tokens", None)
        # The tokenizer has checked these fields. Others might be nested too deep to parse.
        return list(_plain(added, ["id", "content", "special"])) if added else []
