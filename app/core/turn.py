"""What is known about a reply while it is made. It all lives here, and ends with the turn."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable

    from llamatab import Model, Toolbox
    from llamatab.conversation import Conversation, Message
    from llamatab.progress import Progress

T = TypeVar("T")


class Turn:
    """An answer in the making, from loading the model to the last tool call."""

    def __init__(self, conversation: Conversation, parent: str | None, *wishes: object) -> None:
        self.conversation = conversation
        self.parent = parent
        """The message that the reply follows."""
        self.message: Message | None = None
        self.progress: Progress | None = None
        self.activity = ""
        self.heard_at = time.monotonic()
        """When the model last gave a sign of life."""
        self.toolboxes: list[Toolbox] = []
        self.rewrite: Callable[[Message], Message] | None = None
        """Gives each message as the model is to read it."""
        self._wishes = wishes

    def wish(self, kind: type[T]) -> T | None:
        """The object of this class that a feature began the turn with, if it did."""
        return next((wish for wish in self._wishes if isinstance(wish, kind)), None)


class Reply:
    """One request of a turn. A turn in which the model calls tools has several."""

    def __init__(self, turn: Turn, model: Model, options: dict[str, Any], *, first: bool) -> None:
        self.turn = turn
        self.conversation = turn.conversation
        self.model = model
        self.options = options
        """The keywords of `create_chat_completion`."""
        self.first = first
        self.continues: Message | None = None
        """The reply that this one goes on with, as it stood before."""
        self.message: Message | None = None
        self.meta: dict[str, Any] = {}
        """What to add to the message's `meta` once it is written."""
