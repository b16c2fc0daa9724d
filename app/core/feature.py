"""How a feature joins the app. The chat calls these hooks, and imports no feature."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from llamatab import Model
    from llamatab.conversation import Message

    from ..ui.actions import Event
    from ..ui.html import Child, Html
    from .session import Choice, Session
    from .turn import Reply, Turn


class Place(NamedTuple):
    """A screen, or a panel beside the chat."""

    name: str
    title: str
    symbol: str
    module: str
    """Has `view(session)`, and maybe `async enter(session)`. It is imported when first opened."""
    kind: Literal["screen", "panel"]
    in_sidebar: bool = False
    """For a panel: its button is in the sidebar, and not in the top bar."""
    listed: bool = True
    """A link or a button leads to it. Otherwise only its feature opens it."""
    in_box: bool = False
    """It can be opened in the compact chat box too."""


class Section(NamedTuple):
    """A part of another feature's screen. Its module is like that of a `Place`."""

    place: str
    module: str


class Feature:
    """The protocol. Every hook does nothing until a feature overrides it.

    Features are made at start-up, so a hook imports what it needs when it is called.
    """

    places: Sequence[Place] = ()
    sections: Sequence[Section] = ()
    takes_long_files = False
    """It makes use of an attachment that is longer than the context, which is else refused."""

    def after_load(self, session: Session, model: Model) -> None:
        """A model has been loaded."""

    async def before_turn(self, session: Session, turn: Turn) -> None:
        """The model is loaded, and nothing has been asked of it yet."""

    async def before_reply(self, session: Session, reply: Reply) -> None:
        """May change `reply.options` and `reply.turn.rewrite`."""

    def after_reply(self, session: Session, reply: Reply) -> None:
        """`reply.message` is written, whole or not. May add to `reply.meta`."""

    def after_failure(self, session: Session, error: Exception) -> None:
        """A turn has ended with this error."""

    def message_body(self, session: Session, message: Message) -> Html | None:
        """Markup to show in place of a reply's text."""
        return None

    def rewrite_of(self, reply: Message) -> Callable[[Message], Message] | None:
        """The `Turn.rewrite` that it set for this reply, so that the prompt can be made again."""
        return None

    def under_reply(self, session: Session, message: Message) -> Child:
        """What stands between a finished reply and its buttons."""
        return None

    def above_message_box(self, session: Session) -> Child:
        """More beside the composer's attachments."""
        return None

    def welcome(self, session: Session) -> Child:
        """More for every empty chat."""
        return None

    def message_buttons(self, session: Session, message: Message) -> Child:
        """More buttons under a reply."""
        return None

    def first_steps(self, session: Session, chosen: Choice | None) -> Child:
        """More for an empty chat that has no model, or one that is not yet downloaded."""
        return None

    def covers_thread(self, session: Session) -> bool:
        """Whether it shows controls in the thread that nothing may float over."""
        return False

    def chat_menu(self, chat_id: str) -> list[tuple[str, str, object]]:
        """More entries for a chat's menu, each a (symbol, label, action)."""
        return []

    async def take_files(self, session: Session, event: Event) -> bool:
        """True if it took files that were dropped on the chat, which are then not attached."""
        return False


class _Installed(list[Feature]):
    """A session's features."""


def features(session: Session) -> list[Feature]:
    return session.state(_Installed)
