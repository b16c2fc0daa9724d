"""Where the lab joins a reply and a message."""

import json
from binascii import crc32

from llamatab.conversation import Conversation, Message
from llamatab.errors import FormatError, UnsupportedError
from llamatab.options.check import SHAPING
from llamatab.processors import Trace

from ...core import places
from ...core.session import Session
from ...core.turn import Reply
from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Child, Html
from . import exploring
from .exploring import Explorer, Steering
from .shelf import Shelf, seed_of


async def prepare(session: Session, reply: Reply) -> None:
    shelf, steering = session.state(Shelf), reply.turn.wish(Steering) or Steering()
    await shelf.load(session)
    await exploring.load_preference(session)
    keys = shelf.switched_on(session, reply.conversation)
    if keys:  # A later change to the model's defaults leaves this chat as it is.
        reply.conversation.settings["processors"] = keys
    if reply.first and steering.comparison:
        reply.meta["comparison"] = steering.comparison
    if reply.first and (trace := steering.begin_with):
        reply.options |= {"trace": trace, "prefix_tokens": trace.tokens}
    if steering.comparison and steering.comparison["side"] == "without":
        keys, reply.options["logits_processor"] = [], []
    if reply.model.capabilities.processors:  # With these noted, a link can repeat the reply.
        seed = seed_of(reply.conversation) if steering.seed is None else steering.seed
        reply.options["seed"] = reply.meta["seed"] = seed
        whole = not (reply.continues or steering.begin_with)
        reply.meta["made_with"] = fingerprint(session, reply.conversation, keys) if whole else None
    if keys:
        await _add_processors(session, reply, keys)
    wanted = keys or "comparison" in reply.meta or session.state(Explorer).records_all
    shaped = any(reply.options.get(name) for name in (*SHAPING, "json_schema"))
    if (wanted or shaped) and reply.model.capabilities.processors:
        reply.options.setdefault("trace", Trace())


def fingerprint(session: Session, chat: Conversation, keys: list[str]) -> int:
    """Changes when the model, a setting or the code of these processors does."""
    settings = [chat.settings.get(name) or None for name in ("model", "load", "options")]
    code = [session.state(Shelf).get(key, {}).get("source") for key in keys]
    return crc32(json.dumps([chat.system, settings, code], sort_keys=True).encode())


async def _add_processors(session: Session, reply: Reply, keys: list[str]) -> None:
    from . import running

    if not reply.model.capabilities.processors:
        raise UnsupportedError(
            f"{reply.model.name} cannot run processors here. "
            "Open Processors and switch them off, or choose a model that runs in this tab."
        )
    reply.options |= await running.request_options(session, keys, reply.model)


def record(session: Session, reply: Reply) -> None:
    if reply.message is None:
        return
    trace: Trace | None = reply.options.get("trace")
    if trace and reply.continues:
        trace = _continued(reply.continues, trace)
    if trace or "trace" in reply.message.meta:
        reply.meta["trace"] = trace.to_json() if trace and trace.steps else None
    opened = session.state(Explorer).opened
    if trace and any(each.id in opened for each in reply.conversation.siblings(reply.message.id)):
        opened.setdefault(reply.message.id, exploring.View())


def _continued(message: Message, more: Trace) -> Trace | None:
    """The whole reply's record, if its first part has one."""
    try:
        earlier = Trace.from_json(message.meta.get("trace"))
    except FormatError:
        return None
    rewinds = [(index + len(earlier.steps), text) for index, text in more.rewinds]
    return Trace(more.top, earlier.steps + more.steps, more.costs, earlier.rewinds + rewinds)


def buttons(session: Session, message: Message) -> Child:
    return [
        widgets.icon_button(
            "tokens",
            "Show tokens",
            call(exploring.toggle, message.id),
            id=f"tokens-button-{message.id}",
            aria_pressed=message.id in session.state(Explorer).opened,
        ),
        bool(session.state(Shelf).switched_on(session, session.conversation))
        and widgets.icon_button(
            "columns", "Compare with and without processors", call(exploring.compare, message.id)
        ),
        widgets.icon_button(
            "share", "Share", call(places.go, "share", f"{session.conversation.id}/{message.id}")
        ),
    ]


def body(session: Session, message: Message) -> Html | None:
    if message.id not in session.state(Explorer).opened:
        return None
    from . import token_view

    return token_view.view(session, message)
