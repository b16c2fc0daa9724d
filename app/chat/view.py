"""How far the open chat's thread is drawn, and where it is scrolled to."""

from typing import NamedTuple

from llamatab.conversation import Conversation, Message

from ..core.session import Session
from ..ui.html import Html

FIRST_BATCH = 20


class Standing(NamedTuple):
    """All that a finished message's markup depends on, besides the message."""

    versions: tuple[str, ...]
    found: bool
    unsaved: bool
    can_continue: bool


class Drawn(NamedTuple):
    message: Message
    body: Html
    standing: Standing
    markup: Html


class View:
    def __init__(self) -> None:
        self.groups: set[str] = set()
        """The groups of messages that are on the page."""
        self.begin(None)

    def begin(self, conversation: Conversation | None) -> None:
        self.conversation = conversation
        self.drawn: dict[str, Drawn] = {}
        self.reach = FIRST_BATCH
        """How many of the newest messages are on screen."""
        self.filling = False
        self.found: str | None = None


def current(session: Session) -> View:
    view = session.state(View)
    if view.conversation is not session.conversation:
        view.begin(session.conversation)
    return view


def element_id(message_id: str) -> str:
    return f"message-{message_id}"


def redraw(session: Session, message_id: str) -> None:
    """Render a message again, because something outside it changed how it looks."""
    current(session).drawn.pop(message_id, None)
    session.page.refresh()


def redraw_all(session: Session) -> None:
    current(session).drawn.clear()
    session.page.refresh()


def open_at(session: Session, message_id: str | None) -> None:
    """Scroll to a message and mark it, or with `None` follow the end."""
    view = current(session)
    ids = [message.id for message in session.conversation.path]
    view.found = message_id if message_id in ids else None
    if view.found:
        view.reach = max(view.reach, len(ids) - ids.index(view.found))
        session.page.command("reveal", id=element_id(view.found))
    else:
        session.page.command("follow")
    session.page.refresh()
