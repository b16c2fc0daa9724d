"""Where llama.cpp cannot use the GPU and web-llm can, offer web-llm's version of the model."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from llamatab.engines import device
from llamatab.errors import LlamatabError
from llamatab.formats.sizes import format_size

from ...core import models, records
from ...core.records import PRIVATE
from ...core.session import Notice, Session
from ...ui.actions import call

if TYPE_CHECKING:
    from llamatab import Model

_DECLINED = (PRIVATE, "app:declined-web-llm")
_NOTICE = "web-llm"


async def consider(session: Session, model: Model) -> None:
    session.notify(_NOTICE, None)
    if model.device != "cpu":
        return
    adapter = await device.adapter()
    if adapter.missing or adapter.software or adapter.f16:
        return
    if await records.read(session, *_DECLINED, False):
        return
    from llamatab.engines import webllm

    with suppress(LlamatabError):  # Offline, web-llm's list may not have been saved yet.
        if (other := await webllm.counterpart(model.info)) and session.model is model:
            text = (
                f"web-llm can run {other.name} on this GPU. It is another download, and needs "
                f"about {format_size(other.gpu_memory)} of GPU memory."
            )
            button = ("Download and use", call(_accept, other.source))
            session.notify(_NOTICE, Notice(text, "info", button, on_dismiss=_decline))


async def _accept(session: Session, source: str) -> None:
    await models.use(session, source)


async def _decline(session: Session) -> None:
    session.notify(_NOTICE, None)
    await records.note(session, *_DECLINED, True)
