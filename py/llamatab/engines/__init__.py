"""The engines, and the choice among them. Each is imported when first chosen."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..progress import OnProgress
    from .protocol import Engine

_BY_SCHEME = {"mlc:": "webllm", "server:": "remote"}


async def open_engine(
    source: Any, options: Mapping[str, Any], on_progress: OnProgress | None
) -> Engine:
    text = source if isinstance(source, str) else ""
    name = next((name for key, name in _BY_SCHEME.items() if text.startswith(key)), "llamacpp")
    engine: Engine = await import_module(f"{__name__}.{name}").open_engine(
        source, options, on_progress
    )
    return engine
