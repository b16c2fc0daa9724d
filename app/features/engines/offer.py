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
    from llamatab.engines.webllm import MlcModel

_DECLINED = (PRIVATE, "app:declined-web-llm")
_NOTICE = "web-llm"


async def consider(session: Session, model: Model) -> None:
    session.notify(_NOTICE, None)
    with suppress(LlamatabError):  # Offline, web-llm's list may not have been saved yet.
        if (other := await _counterpart(session, model)) and session.model is model:
            text = (
                f"web-llm can run {other.name} on this GPU. It is another download, and needs "
                f"about {format_size(other.gpu_memory)} of GPU memory."
            )
            button = ("Download and use", call(_accept, other.source))
            session.notify(_NOTICE, Notice(text, "info", button, on_dismiss=_decline))


async def _counterpart(session: Session, model: Model) -> MlcModel | None:
    if model.device != "cpu":
        return None
    adapter = await device.adapter()
    only_for_web_llm = not (adapter.missing or adapter.software or adapter.f16)
    if not only_for_web_llm or await records.read(session, *_DECLINED, False):
        return None
    from llamatab.engines import webllm

    return await webllm.counterpart(model.info)


async def _accept(session: Session, source: str) -> None:
    await models.use(session, source)


async def _decline(session: Session) -> None:
    session.notify(_NOTICE, None)
    await records.note(session, *_DECLINED, True)
