"""The Settings panel: what most people change comes first, and the rest is folded away."""

from llamatab.options import LOAD_GROUPS, LOAD_OPTIONS, REQUEST_GROUPS, REQUEST_OPTIONS

from ...core import chats
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import Event
from ...ui.html import Html, h
from . import command_box, form, presets, reply_format, values

_FOLDED = [group for group in REQUEST_GROUPS if group.options[0].name not in reply_format.NAMES]


async def enter(session: Session) -> None:
    session.state(values.Refused).clear()
    command_box.clear(session)
    await form.store_typed(session, values.OPTIONS)  # A field that was never left.
    await presets.read(session)
    session.page.spawn(reply_format.review(session))


def view(session: Session) -> Html:
    request, load = values.stored(session, "options"), values.stored(session, "load")
    system = h.textarea(
        session.conversation.system, id="system-prompt", rows=3, on_input=_set_system
    )
    return h.div(
        widgets.field("System prompt", system, "What the model is told before the chat begins."),
        widgets.section(
            "Replies",
            presets.styles_view(request),
            form.fields(
                session, (option for option in REQUEST_OPTIONS.values() if option.simple), request
            ),
            reply_format.view(session),
            h.div([form.folded(session, group, request) for group in _FOLDED]),
            hint="For this chat, from its next reply. An empty field means the default.",
        ),
        widgets.section(
            "Loading",
            form.fields(
                session, (option for option in LOAD_OPTIONS.values() if option.simple), load
            ),
            h.div([form.folded(session, group, load) for group in LOAD_GROUPS]),
            hint="After a change here, the model loads again with your next message.",
        ),
        widgets.section("From a command line", command_box.view(session)),
        presets.saved_view(session),
        id=f"settings-{session.conversation.id}",
        class_="stack",
    )


async def _set_system(session: Session, event: Event) -> None:
    session.conversation.system = event.value.strip()
    await chats.save(session)
