"""llama.cpp, as built by wllama and extended by our plug-in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...environment import here

if TYPE_CHECKING:
    from ...progress import OnProgress
    from ..protocol import Engine


async def open_engine(
    source: Any, options: Mapping[str, Any], on_progress: OnProgress | None
) -> Engine:
    here().require_browser("A GGUF model")
    from .engine import LlamaCpp
    from .setup import plan_setup

    setup = await plan_setup(source, options, on_progress)
    if setup.gpu_layers:
        from .gpu_check import checked

        setup = await checked(setup)
    engine = LlamaCpp(setup)
    await engine.start(on_progress)
    return engine
