"""The Settings panel: what most people change comes first, and the rest is folded away."""

from llamatab.options import LOAD_GROUPS, LOAD_OPTIONS, REQUEST_GROUPS, REQUEST_OPTIONS

from .. import conversations
from ..state import state
from ..ui import widgets
from ..ui.actions import Event
from ..ui.html import Html, h
from . import command_box, form, presets, values


async def enter() -> None:
    values.refused.clear()
    command_box.clear()
    await presets.read()


def view() -> Html:
    request, load = values.stored("options"), values.stored("load")
    system = h.textarea(
        state.conversation.system, id="system-prompt", rows=3, on_change=_set_system
    )
    return h.div(
        widgets.field("System prompt", system, "What the model is told before the chat begins."),
        widgets.section(
            "Replies",
            presets.styles_view(request),
            form.fields((option for option in REQUEST_OPTIONS.values() if option.simple), request),
            h.div([form.folded(group, request) for group in REQUEST_GROUPS]),
            hint="For this chat, from its next reply. An empty field means the default.",
        ),
        widgets.section(
            "Loading",
            form.fields((option for option in LOAD_OPTIONS.values() if option.simple), load),
            h.div([form.folded(group, load) for group in LOAD_GROUPS]),
            hint="After a change here, the model loads again with your next message.",
        ),
        widgets.section("From a command line", command_box.view()),
        presets.saved_view(),
        id=f"settings-{state.conversation.id}",
        class_="stack",
    )


async def _set_system(event: Event) -> None:
    state.conversation.system = event.value.strip()
    await conversations.save()
