"""The MLC models that can be named: web-llm's own list, and any that is hosted at a URL."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from ...errors import ModelError, UnsupportedError
from ...store.info import ModelInfo
from .. import device
from ..protocol import Json

PREFIX = "mlc:"
_EMBEDDING_TYPE = 1
_SIZE = re.compile(r"[-_ ](?:e?(\d+(?:\.\d+)?)([bm])|mini)(?![a-z0-9])", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class MlcModel:
    source: str
    """What `llamatab.load` takes."""
    name: str
    folder: str
    """The URL under which mlc-chat-config.json and the weights lie."""
    library: str
    """The URL of its compiled WebAssembly."""
    gpu_memory: int = 0
    """The bytes that web-llm expects it to need, or 0 if unknown."""
    record: Json = field(default_factory=dict, repr=False)
    """Its entry in web-llm's list."""

    def obstacle(self, adapter: device.Adapter) -> str | None:
        """Why it cannot run on this adapter, or None if it can."""
        if adapter.missing:
            return adapter.missing
        # Most entries leave f16 out of their features, and say it only in the name.
        by_name = {"shader-f16"} if re.search(r"\bq\df16", self.name) else set()
        if lacking := {*self.record.get("required_features", ()), *by_name} - adapter.features:
            return f"the WebGPU adapter lacks {', '.join(sorted(lacking))}"
        if self.record.get("buffer_size_required_bytes", 0) > adapter.max_binding_size:
            return "the WebGPU adapter's buffers are too small for it"
        return None


async def offered() -> list[MlcModel]:
    """The chat models of web-llm's list that this device's adapter can run."""
    adapter = await device.adapter()
    if adapter.missing:
        return []
    return [m for m in await _listed() if _chats(m) and m.obstacle(adapter) is None]


async def counterpart(info: ModelInfo) -> MlcModel | None:
    """The listed model that is most like a GGUF one, among those that this adapter can run."""
    return closest(info, await offered())


def closest(info: ModelInfo, models: Iterable[MlcModel]) -> MlcModel | None:
    """The same family and version, then the nearest size, the same tuning and the least memory."""
    names = (info.name, str(info.metadata.get("general.name", "")))
    words = {*_words(" ".join(names)), *(("instruct", "it") if info.chat_template else ())}

    def is_kin(model: MlcModel) -> bool:
        family = _family(model.name)  # A file's name may put its publisher's before that.
        return bool(family) and any(_family(name).endswith(family) for name in names)

    def distance(model: MlcModel) -> tuple[int, float, int, bool, int]:
        sizes = abs(math.log(_weights(model.name) / (info.parameters or 1)))
        others = set(_words(re.split(r"(-BF16)?-q\df\d", model.name)[0])) - words
        short = model.name.endswith("-1k")  # web-llm's mark for a context of 1,024 tokens
        return -len(_family(model.name)), sizes, len(others), short, model.gpu_memory

    return min(filter(is_kin, models), key=distance, default=None)


def _family(name: str) -> str:
    """What comes before the size: "llama3.2" for Llama-3.2-1B-Instruct."""
    size = _SIZE.search(name)
    return "".join(_words(name[: size.start()])) if size else ""


def _weights(name: str) -> float:
    size = _SIZE.search(name)
    return float(size[1]) * (1e9 if size[2] in "bB" else 1e6) if size and size[1] else math.inf


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9.]+", name.lower())


async def resolve(source: str, site_url: str) -> MlcModel:
    wanted = source.removeprefix(PREFIX).strip()
    if "/" in wanted:
        return hosted(wanted, site_url)
    models = {model.name: model for model in await _listed()}
    if wanted not in models:
        near = difflib.get_close_matches(wanted, models, n=3)
        hint = f"Did you mean {' or '.join(near)}?" if near else "Give its id, or its folder's URL."
        raise ModelError(f"web-llm has no model {wanted!r:.100}. {hint}")
    if not _chats(models[wanted]):
        raise UnsupportedError(f"{wanted} is an embedding model. Embeddings need a GGUF model.")
    return models[wanted]


def hosted(address: str, site_url: str) -> MlcModel:
    """Read "FOLDER[#LIBRARY]". A relative folder starts at the site, a library at the folder."""
    try:
        place, library = urldefrag(address)
        parts = urlsplit(urljoin(site_url, place))
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or parts.query:
        raise ModelError(
            f"{address!r:.100} is not a folder's http or https address. "
            'Name the one that holds mlc-chat-config.json, as in "mlc:https://example.org/llama/".'
        )
    path = parts.path.removesuffix("mlc-chat-config.json").rstrip("/")
    name = unquote(path.partition("/resolve/")[0].rpartition("/")[2]) or parts.netloc
    folder = _folder(f"{parts.scheme}://{parts.netloc}{path}")
    library = urljoin(folder, library or "model.wasm")
    return MlcModel(source=PREFIX + address, name=name, folder=folder, library=library)


def _folder(url: str) -> str:
    repository = url.startswith("https://huggingface.co/") and "/resolve/" not in url
    return url.rstrip("/") + ("/resolve/main/" if repository else "/")


async def _listed() -> list[MlcModel]:
    from ...browser import webllm

    return [
        MlcModel(
            source=PREFIX + record["model_id"],
            name=record["model_id"],
            folder=_folder(record["model"]),
            library=record["model_lib"],
            gpu_memory=int(record.get("vram_required_MB", 0) * 2**20),
            record=record,
        )
        for record in await webllm.prebuilt_models()
    ]


def _chats(model: MlcModel) -> bool:
    return model.record.get("model_type") != _EMBEDDING_TYPE
