"""Where the logit lab joins a reply and a message. It is imported only once there is one."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .html import Child, Html

if TYPE_CHECKING:
    from llamatab.conversation import Message

    from .chat import Reply


def _call(name: str, argument: object) -> Any:
    try:
        slot = getattr(importlib.import_module("app.lab.slots"), name, None)
    except ModuleNotFoundError:
        return None
    return slot(argument) if slot else None


async def before_reply(reply: Reply) -> None:
    if work := _call("before_reply", reply):
        await work


def after_reply(reply: Reply) -> None:
    _call("after_reply", reply)


def message_buttons(message: Message) -> Child:
    return _call("message_buttons", message)


def message_body(message: Message) -> Html | None:
    return _call("message_body", message)
