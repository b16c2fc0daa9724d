"""Where the lab joins a reply and a message."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from llamatab.errors import FormatError, UnsupportedError
from llamatab.processors import Trace

from ..state import state
from ..ui import widgets
from ..ui.actions import call
from ..ui.html import Child, Html
from . import exploring, shelf

if TYPE_CHECKING:
    from llamatab.conversation import Message

    from ..chat import Reply


@dataclass
class _Notes:
    """What to write on the reply that is being made."""

    meta: dict[str, Any]
    continues: Message | None


_notes = _Notes({}, None)


async def before_reply(reply: Reply) -> None:
    global _notes
    await shelf.load()
    await exploring.load_preference()
    keys = shelf.switched_on(reply.conversation)
    if keys:  # A later change to the model's defaults leaves this chat as it is.
        reply.conversation.settings["processors"] = keys
    comparison = reply.options.pop("comparison", None)
    continues = state.turn.message if state.turn else None
    _notes = _Notes({"comparison": comparison} if comparison else {}, continues)
    if reply.options.pop("without_processors", False):
        keys, reply.options["logits_processor"] = [], []
    if keys:
        await _add_processors(reply, keys)
    if reply.model.capabilities.processors and (keys or comparison or exploring.records_all()):
        reply.options.setdefault("trace", Trace())


async def _add_processors(reply: Reply, keys: list[str]) -> None:
    from . import running

    if not reply.model.capabilities.processors:
        raise UnsupportedError(
            f"{reply.model.name} cannot run processors here. "
            "Open Processors and switch them off, or choose a model that runs in this tab."
        )
    loaded = [await running.load(key, reply.model) for key in keys]
    reply.options["logits_processor"] = [script.processors for script in loaded]
    if criteria := [criterion for script in loaded for criterion in script.criteria]:
        reply.options["stopping_criteria"] = criteria


def after_reply(reply: Reply) -> None:
    if reply.message is None:
        return
    trace: Trace | None = reply.options.get("trace")
    if trace and _notes.continues:
        trace = _continued(_notes.continues, trace)
    if trace or "trace" in reply.message.meta:
        _notes.meta["trace"] = trace.to_json() if trace and trace.steps else None
    versions = reply.conversation.siblings(reply.message.id)
    if trace and any(version.id in exploring.views for version in versions):
        exploring.views.setdefault(reply.message.id, exploring.View())
    if _notes.meta:
        reply.conversation.annotate(reply.message.id, **_notes.meta)


def _continued(message: Message, more: Trace) -> Trace | None:
    """The whole reply's record, if its first part has one."""
    try:
        earlier = Trace.from_json(message.meta.get("trace"))
    except FormatError:
        return None
    rewinds = [(index + len(earlier.steps), text) for index, text in more.rewinds]
    return Trace(more.top, earlier.steps + more.steps, more.costs, earlier.rewinds + rewinds)


def message_buttons(message: Message) -> Child:
    return [
        widgets.icon_button(
            "tokens",
            "Show tokens",
            call(exploring.toggle, message.id),
            id=f"tokens-button-{message.id}",
            aria_pressed=message.id in exploring.views,
        ),
        bool(shelf.switched_on(state.conversation))
        and widgets.icon_button(
            "columns", "Compare with and without processors", call(exploring.compare, message.id)
        ),
    ]


def message_body(message: Message) -> Html | None:
    if message.id not in exploring.views:
        return None
    from . import token_view

    return token_view.view(message)
