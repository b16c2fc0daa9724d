"""The engines, and the choice among them. Each is imported when first chosen."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..formats.sources import source_kind

if TYPE_CHECKING:
    from ..progress import OnProgress
    from .protocol import Engine


async def open_engine(
    source: Any, options: Mapping[str, Any], on_progress: OnProgress | None
) -> Engine:
    package = import_module(f"{__name__}.{source_kind(source).package}")
    engine: Engine = await package.open_engine(source, options, on_progress)
    return engine
