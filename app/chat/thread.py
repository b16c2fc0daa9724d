"""The messages on screen. Each is rendered once, the newest first, and then kept."""

import asyncio
from functools import cache

from llamatab.conversation import Message

from ..core.session import Session
from ..ui.html import Html, h
from . import live, turns, view
from .view import Drawn, Standing, View

_LATER_BATCH = 5
# The browser skips a whole group that is out of view, so a long chat costs no more to draw.
_GROUP = 25

_TRIM_MARK = h.p(
    "The model no longer reads the messages above this line", id="trim-mark", class_="trim-mark"
)


def draw(session: Session) -> None:
    shown, chat, turn = view.current(session), session.conversation, session.visible_turn
    path = chat.path_to(turn.parent) if turn else chat.path
    window = chat.window
    groups: dict[str, list[tuple[str, Html]]] = {}
    for place in range(max(len(path) - shown.reach, 0), len(path)):
        each = path[place]
        items = groups.setdefault(f"turns-{place // _GROUP}", [])
        if window and window.start == each.id:
            items.append(("trim-mark", _TRIM_MARK))
        markup = _markup(session, shown, each, last=each is path[-1] and not turn)
        items.append((view.element_id(each.id), markup))
    _show_groups(session, shown, groups)
    live.draw(session)
    if len(path) <= shown.reach:
        # Keeps what is on screen there when the next messages arrive.
        shown.reach = len(path) + view.FIRST_BATCH
    elif not shown.filling and not session.busy:
        shown.filling = True
        asyncio.get_event_loop().call_later(0.02, _reach_further, session, shown)


def _show_groups(session: Session, shown: View, groups: dict[str, list[tuple[str, Html]]]) -> None:
    session.page.show_list("thread", [(key, _group(key)) for key in groups])
    for key in shown.groups - groups.keys():
        session.page.forget_list(key)
    shown.groups = set(groups)
    for key, items in groups.items():
        session.page.show_list(key, items)


@cache
def _group(key: str) -> Html:
    return h.div(id=key, class_="turns")


def _reach_further(session: Session, shown: View) -> None:
    shown.reach += _LATER_BATCH
    shown.filling = False
    session.page.refresh()


def _markup(session: Session, shown: View, each: Message, *, last: bool) -> Html:
    from . import editing, message  # An empty chat starts sooner without them.

    if editing.is_open(session, each.id):
        return message.frame(each, editing.form(session, each))
    chat = session.conversation
    standing = Standing(
        versions=tuple(sibling.id for sibling in chat.siblings(each.id)),
        found=shown.found == each.id,
        unsaved=session.history.is_unsaved(chat, each),
        can_continue=last and turns.can_continue(session, each),
    )
    drawn = shown.drawn.get(each.id)
    if drawn is None or drawn.message is not each or drawn.standing != standing:
        body = drawn.body if drawn and drawn.message is each else message.body(session, each)
        drawn = Drawn(each, body, standing, message.finished(session, each, body, standing))
        shown.drawn[each.id] = drawn
    return drawn.markup
