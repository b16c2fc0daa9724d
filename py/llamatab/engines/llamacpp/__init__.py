"""llama.cpp, as built by wllama and extended by our plug-in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...progress import OnProgress
    from ..protocol import Engine


async def open_engine(
    source: Any, options: Mapping[str, Any], on_progress: OnProgress | None
) -> Engine:
    # Imported here, so that the pure modules of this package load on CPython too.
    from .engine import LlamaCpp
    from .setup import plan_setup

    engine = LlamaCpp(await plan_setup(source, options, on_progress))
    await engine.start(on_progress)
    return engine
