"""A language model in a browser tab, scripted in Python."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import (
    ContextOverflowError,
    EngineError,
    FormatError,
    LlamatabError,
    ModelError,
    OptionError,
    ProcessorError,
    ShapeError,
    StorageError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from . import decoding, documents, history, options, processors, shapes, store, tools, types
    from .benchmark import compare_devices
    from .conversation import Conversation
    from .engines.device import adapter as gpu_adapter
    from .engines.llamacpp.kv_cache import drop_kv_cache
    from .formats.sources import source_kind
    from .model import Model, load
    from .openai_bridge import openai_client
    from .progress import Progress
    from .store import inspect
    from .stream import Stream
    from .tools import Toolbox

__all__ = [
    "ContextOverflowError",
    "Conversation",
    "EngineError",
    "FormatError",
    "LlamatabError",
    "Model",
    "ModelError",
    "OptionError",
    "ProcessorError",
    "Progress",
    "ShapeError",
    "StorageError",
    "Stream",
    "Toolbox",
    "UnsupportedError",
    "compare_devices",
    "decoding",
    "documents",
    "drop_kv_cache",
    "gpu_adapter",
    "history",
    "inspect",
    "load",
    "openai_client",
    "options",
    "processors",
    "shapes",
    "source_kind",
    "store",
    "tools",
    "types",
]

# Imported on first use, because each import lengthens the page's start-up.
_DEFINED_IN = {
    "Conversation": "conversation:Conversation",
    "Model": "model:Model",
    "Progress": "progress:Progress",
    "Stream": "stream:Stream",
    "Toolbox": "tools:Toolbox",
    "compare_devices": "benchmark:compare_devices",
    "drop_kv_cache": "engines.llamacpp.kv_cache:drop_kv_cache",
    "gpu_adapter": "engines.device:adapter",
    "inspect": "store:inspect",
    "load": "model:load",
    "openai_client": "openai_bridge:openai_client",
    "source_kind": "formats.sources:source_kind",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'llamatab' has no attribute {name!r}")
        module_name, _, attribute = _DEFINED_IN.get(name, name).partition(":")
        module = import_module(f"{__name__}.{module_name}")
        return getattr(module, attribute) if attribute else module

    def __dir__() -> list[str]:
        return __all__
