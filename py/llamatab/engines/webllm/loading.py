"""From an "mlc:" source to a loaded runtime: what is checked first, and what a failure means."""

from __future__ import annotations

import asyncio
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ...environment import current
from ...errors import LlamatabError, ModelError, StorageError, UnsupportedError
from ...formats import nesting
from ...formats.sizes import format_size
from ...platform.engines import WebLlmError
from ...platform.http import Interrupted
from ...progress import OnProgress, Progress
from ...store.info import DEFAULT_CONTEXT, ModelInfo
from .. import device, wording
from ..protocol import Json
from . import catalog, shelf
from .shelf import CachedFile

if TYPE_CHECKING:
    from ...browser.webllm import Runtime
    from ...browser.webllm_cache import Scope

_MAX_JSON_BYTES = 16 << 20
_INSTEAD = "A GGUF model runs on the CPU."


@dataclass(frozen=True, kw_only=True)
class Plan:
    model: catalog.MlcModel
    record: shelf.Record
    adapter: device.Adapter
    info: ModelInfo
    n_ctx: int

    @property
    def notices(self) -> list[str]:
        slow = "The WebGPU adapter is a software one, so a GGUF model on the CPU would be faster."
        return [slow] if self.adapter.software else []

    async def tokenizer_file(self) -> Any | None:
        """The cached tokenizer.json. A few old models have only a SentencePiece file."""
        files = [file for file in self.record.files if file.url.endswith("/tokenizer.json")]
        return await shelf.read(files[0]) if files else None

    async def load(self, on_progress: OnProgress | None) -> Runtime:
        from ...browser import webllm

        await shelf.remember(self.record)
        await self._discard_damaged()
        await self._check_room()
        total = self.record.weights_size
        news: asyncio.Queue[Progress | None] = asyncio.Queue()

        def listen(downloading: bool, fraction: float) -> None:
            if fraction > 0:
                done = round(fraction * total)
                news.put_nowait(Progress("download" if downloading else "load", done, total))

        present = await shelf.status(self.record)
        news.put_nowait(Progress("load" if present.ready else "download", 0, total))
        loading = asyncio.ensure_future(webllm.load(self._entry(), listen))
        loading.add_done_callback(lambda _: news.put_nowait(None))
        try:
            while progress := await news.get():
                if on_progress:
                    on_progress(progress)
            return await loading
        except WebLlmError as error:
            raise await self._explain(error) from None
        except BaseException:
            if not loading.cancel() and not loading.cancelled() and not loading.exception():
                await loading.result().close()
            raise

    def _entry(self) -> Json:
        """The model's record for web-llm."""
        sizes = {"context_window_size": self.n_ctx, "sliding_window_size": -1}
        return self.model.record | {
            "model_id": self.model.name,
            # web-llm appends "resolve/main/" to any address that has nothing like it.
            "model": self.model.folder + "#/resolve/here/",
            "model_lib": _cacheable(self.model.library),
            "overrides": self.model.record.get("overrides", {}) | sizes,
        }

    async def _discard_damaged(self) -> None:
        """web-llm trusts whatever it once cached, such as a cut shard or an error page."""
        await shelf.discard([f for f in self.record.files if await shelf.read(f) is None])

    async def _check_room(self) -> None:
        needed = self.record.weights_size - (await shelf.status(self.record)).stored
        space = await (await current()).disk.space()
        if space and needed > space.free:
            raise StorageError(
                f"{self.model.name} needs {format_size(needed)} of storage, and "
                f"{format_size(space.free)} is free. Delete a model, or choose a smaller one."
            )

    async def _explain(self, error: WebLlmError) -> LlamatabError:
        name = self.model.name
        if error.name == "QuotaExceededError":
            return StorageError(f"The storage filled up with {name}. Delete a model and try again.")
        if wording.webllm_lost_device(error):
            return ModelError(
                f"The GPU device was lost while loading {name}, often for want of memory. "
                f"Choose a smaller model or n_ctx. {_INSTEAD}"
            )
        if wording.webllm_could_not_download(error):
            return StorageError(
                f"{name} could not be downloaded ({error}). Check the connection and the "
                "address, then try again: finished files are kept."
            )
        for file in self.record.files:
            blob = await shelf.read(replace(file, size=None))
            if blob is not None and file.size not in (None, blob.size):
                return ModelError(
                    f"{file.url} has {blob.size:,} bytes where {file.size:,} belong. "
                    "Check the file on its host, then try again."
                )
        # Any of the small files may be the damaged one, and they are cheap to fetch again.
        if error.name in ("CompileError", "SyntaxError", "RuntimeError"):
            await shelf.discard([file for file in self.record.files if file.size is None])
        return ModelError(
            f"web-llm could not load {name}: {error}. Check that its files are whole and that "
            f"its library fits its weights, then try again. {_INSTEAD}"
        )


async def plan_load(source: str, n_ctx: int | None) -> Plan:
    """Refuse what cannot run before any large file is fetched."""
    from ...browser import webllm

    adapter, here = await device.adapter(), await current()
    if adapter.missing:
        raise UnsupportedError(f"web-llm needs WebGPU, and {adapter.missing}. {_INSTEAD}")
    if not here.disk.durable:
        raise UnsupportedError(
            "web-llm keeps its weights in the browser's file system, which this window lacks. "
            "Use a normal window, or a GGUF model."
        )
    model = await catalog.resolve(source, here.site_url)
    if obstacle := model.obstacle(adapter):
        raise UnsupportedError(
            f"{model.name} cannot run here: {obstacle}. Try its q4f32 variant. {_INSTEAD}"
        )

    def file(scope: Scope, name: str, size: int | None = None) -> CachedFile:
        return CachedFile(scope, webllm.absolute(name, model.folder), size)

    files = [file("config", "mlc-chat-config.json"), file("model", "tensor-cache.json")]
    config, index = [await _read_json(each) for each in files]
    try:
        tokenizers = config["tokenizer_files"]
        files.append(
            file("model", "tokenizer.json" if "tokenizer.json" in tokenizers else "tokenizer.model")
        )
        files.append(CachedFile("wasm", _cacheable(model.library)))
        if manifest := model.record.get("model_manifest"):
            files.append(file("config", manifest))
        files += [file("model", part["dataPath"], int(part["nbytes"])) for part in index["records"]]
        record = shelf.Record(source=model.source, name=model.name, files=files)
        info = _describe(record, config, index)
    except (LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"{model.folder} does not hold an MLC model ({type(error).__name__}: {error}). "
            "Check its mlc-chat-config.json and tensor-cache.json."
        ) from None
    if n_ctx is None:
        suggested = model.record.get("overrides", {}).get("context_window_size", 0)
        n_ctx = suggested if suggested > 0 else min(info.n_ctx_train, DEFAULT_CONTEXT)
    n_ctx = n_ctx or info.n_ctx_train
    return Plan(model=model, record=record, adapter=adapter, info=info, n_ctx=n_ctx)


def _describe(record: shelf.Record, config: Json, index: Json) -> ModelInfo:
    shape = config.get("model_config") or {}
    windows = [config.get(f"{kind}_window_size") or 0 for kind in ("context", "sliding")]
    tensors = [tensor for shard in index["records"] for tensor in shard["records"]]
    # Quantised weights are packed several to a word, so their shapes do not count them.
    packed = any("int" in tensor["dtype"] for tensor in tensors)
    return ModelInfo(
        name=record.name,
        architecture=config.get("model_type", ""),
        parameters=0 if packed else sum(math.prod(tensor["shape"]) for tensor in tensors),
        quantization=config.get("quantization", ""),
        size=record.weights_size,
        n_ctx_train=next((size for size in windows if size > 0), DEFAULT_CONTEXT),
        n_vocab=config["vocab_size"],
        n_layer=shape.get("num_hidden_layers", 0),
        n_embd=shape.get("hidden_size", 0),
    )


async def _read_json(file: CachedFile) -> Json:
    here = await current()
    if (blob := await shelf.read(file)) is not None:
        data = await here.blobs.read(blob, 0, _MAX_JSON_BYTES)
    else:
        try:
            reply = await here.request(file.url, {}, method="GET", limit=_MAX_JSON_BYTES)
        except Interrupted as error:
            raise StorageError(
                f"Cannot reach {file.url} ({error}). Check the connection, and that the host "
                "allows requests from this page (CORS)."
            ) from None
        if reply.status != 200:
            raise ModelError(f"{file.url} answered {reply.status}. Check the model's address.")
        data = reply.start
    try:
        content = nesting.loads(data.decode("utf-8-sig"))
    except ValueError:
        content = None
    if not isinstance(content, dict):
        await shelf.discard([file])
        raise ModelError(f"{file.url} is not JSON: it begins {data[:30]!r}. Check the address.")
    return content


def _cacheable(url: str) -> str:
    """web-llm never caches a library whose address holds "localhost". Hosts have no case."""
    return url.replace("//localhost", "//LOCALHOST", 1)
