"""The messages on screen. Each is rendered once, the newest first, and then kept."""

from __future__ import annotations

import asyncio
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from . import live, ui
from .state import state
from .ui.html import Html, h

if TYPE_CHECKING:
    from llamatab.conversation import Conversation, Message

    from .message import Standing

_FIRST_BATCH = 20
_LATER_BATCH = 5
# The browser skips a whole group that is out of view, so a long chat costs no more to draw.
_GROUP = 25

_TRIM_MARK = h.p(
    "The model no longer reads the messages above this line", id="trim-mark", class_="trim-mark"
)


class _Drawn(NamedTuple):
    message: Message
    body: Html
    standing: Standing
    markup: Html


class _Thread:
    def __init__(self, conversation: Conversation | None) -> None:
        self.conversation = conversation
        self.drawn: dict[str, _Drawn] = {}
        self.reach = _FIRST_BATCH
        """How many of the newest messages are on screen."""
        self.filling = False
        self.editing: str | None = None
        self.found: str | None = None


_thread = _Thread(None)
_groups_shown: set[str] = set()


def _current() -> _Thread:
    global _thread
    if _thread.conversation is not state.conversation:
        _thread = _Thread(state.conversation)
    return _thread


def element_id(message_id: str) -> str:
    return f"message-{message_id}"


def redraw(message_id: str) -> None:
    """Render a message again, because something outside it changed how it looks."""
    _current().drawn.pop(message_id, None)
    ui.refresh()


def redraw_all() -> None:
    _current().drawn.clear()
    ui.refresh()


def edit(message_id: str | None) -> None:
    _current().editing = message_id


def open_at(message_id: str | None) -> None:
    """Scroll to a message and mark it, or with `None` follow the end."""
    thread = _current()
    ids = [message.id for message in state.conversation.path]
    thread.found = message_id if message_id in ids else None
    if thread.found:
        thread.reach = max(thread.reach, len(ids) - ids.index(thread.found))
        ui.command("reveal", id=element_id(thread.found))
    else:
        ui.command("follow")
    ui.refresh()


def inspecting() -> bool:
    """Whether a token's candidates are open in this chat."""
    if not _current().drawn:
        return False
    from .lab.exploring import views

    return any(view.selected for owner, view in views.items() if owner in state.conversation)


def draw() -> None:
    thread, conversation, turn = _current(), state.conversation, state.visible_turn
    path = conversation.path_to(turn.parent) if turn else conversation.path
    window = conversation.window
    groups: dict[str, list[tuple[str, Html]]] = {}
    for place in range(max(len(path) - thread.reach, 0), len(path)):
        message = path[place]
        items = groups.setdefault(f"turns-{place // _GROUP}", [])
        if window and window.start == message.id:
            items.append(("trim-mark", _TRIM_MARK))
        markup = _markup(thread, message, last=message is path[-1] and not turn)
        items.append((element_id(message.id), markup))
    _show_groups(groups)
    live.draw()
    if len(path) <= thread.reach:
        # Keeps what is on screen there when the next messages arrive.
        thread.reach = len(path) + _FIRST_BATCH
    elif not thread.filling and not state.busy:
        thread.filling = True
        asyncio.get_event_loop().call_later(0.02, _reach_further, thread)


def _show_groups(groups: dict[str, list[tuple[str, Html]]]) -> None:
    ui.show_list("thread", [(key, _group(key)) for key in groups])
    for key in _groups_shown - groups.keys():
        ui.forget_list(key)
    _groups_shown.clear()
    _groups_shown.update(groups)
    for key, items in groups.items():
        ui.show_list(key, items)


@cache
def _group(key: str) -> Html:
    return h.div(id=key, class_="turns")


def _reach_further(thread: _Thread) -> None:
    thread.reach += _LATER_BATCH
    thread.filling = False
    ui.refresh()


def _markup(thread: _Thread, message: Message, *, last: bool) -> Html:
    from . import message as views  # It brings in the lab, which an empty chat does not need.

    versions = tuple(sibling.id for sibling in state.conversation.siblings(message.id))
    editing, found = thread.editing == message.id, thread.found == message.id
    standing = views.Standing(versions, last, editing, found)
    drawn = thread.drawn.get(message.id)
    if drawn is None or drawn.message is not message or drawn.standing != standing:
        body = drawn.body if drawn and drawn.message is message else views.body(message)
        drawn = _Drawn(message, body, standing, views.view(message, body, standing))
        thread.drawn[message.id] = drawn
    return drawn.markup
