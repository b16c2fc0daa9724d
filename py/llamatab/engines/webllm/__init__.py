"""web-llm: MLC models on WebGPU. Its runtime is imported on first use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...environment import here
from .catalog import MlcModel, counterpart, offered
from .shelf import StoredMlcModel, delete, stored

if TYPE_CHECKING:
    from ...progress import OnProgress
    from ..protocol import Engine

__all__ = [
    "MlcModel",
    "StoredMlcModel",
    "counterpart",
    "delete",
    "offered",
    "open_engine",
    "stored",
]


async def open_engine(
    source: str, options: Mapping[str, Any], on_progress: OnProgress | None
) -> Engine:
    here().require_browser("An MLC model")
    from .loading import plan_load

    plan = await plan_load(source, options.get("n_ctx"))
    await here().require("numpy")
    from .engine import WebLlm

    return await WebLlm.start(plan, on_progress)
