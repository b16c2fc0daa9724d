"""An OpenAI-compatible server, for models that outgrow a tab. Text leaves the device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ...environment import here
from .client import Client, api_url
from .engine import Remote

if TYPE_CHECKING:
    from ...progress import OnProgress
    from ..protocol import Engine


async def open_engine(
    source: str, options: Mapping[str, Any], on_progress: OnProgress | None
) -> Engine:
    url, key, timeout = api_url(source), options.get("api_key"), options.get("timeout")
    client = Client(url, key, send=here().send, origin=here().origin(), timeout=timeout)
    return await Remote.connect(client, options)
