"""Everything that the page shows. Actions change it, and views read it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, NamedTuple

import llamatab

if TYPE_CHECKING:
    import asyncio

    from llamatab import Model
    from llamatab.conversation import Attachment, Conversation, Message
    from llamatab.history import History, Summary
    from llamatab.progress import Progress

    from .ui.widgets import Tone

PRIVATE: Final = "secret"
"""The kind of record that stays on this device: exports leave it out."""


class Choice(NamedTuple):
    """A model that the picker offers."""

    source: str
    size: int = 0
    needs_download: bool = False

    @property
    def leaves_device(self) -> bool:
        """Known from the source alone, so that the warning can come before the first message."""
        return not llamatab.source_kind(self.source).local


class Notice(NamedTuple):
    text: str
    tone: Tone = "warn"
    button: tuple[str, object] | None = None
    on_dismiss: object = None
    """An action to run in place of withdrawing the notice."""


class Loading:
    """A model on its way into memory."""

    def __init__(self, source: str, task: asyncio.Task[Any] | None) -> None:
        self.source = source
        self.task = task
        self.progress: Progress | None = None


class Turn:
    """A reply in the making, from loading the model to the last tool call."""

    def __init__(self, conversation: Conversation, parent: str | None) -> None:
        self.conversation = conversation
        self.parent = parent
        """The message that the reply follows."""
        self.message: Message | None = None
        self.progress: Progress | None = None
        self.activity = ""


class State:
    history: History
    conversation: Conversation
    """The chat on screen. A new one is stored with its first message."""

    def __init__(self) -> None:
        self.site: dict[str, Any] = {}
        self.cores = 1
        self.summaries: list[Summary] = []
        self.attachments: list[Attachment] = []
        """What the composer holds beside its text."""
        self.task: asyncio.Task[Any] | None = None
        """What Stop cancels."""
        self.turn: Turn | None = None
        self.failures: dict[str, str] = {}
        """Why the last reply failed, by conversation id."""

        self.model: Model | None = None
        self.source: str | None = None
        """What `model` was loaded from."""
        self.loading: Loading | None = None
        self.choices: list[Choice] = []
        self.choices_known = False

        self.screen = "chat"
        self.panel: str | None = None
        self.drawer = False
        self.theme = "system"
        self.notices: dict[str, Notice] = {}

    @property
    def busy(self) -> bool:
        return self.task is not None

    @property
    def visible_turn(self) -> Turn | None:
        """The reply in the making, unless it belongs to another chat."""
        return self.turn if self.turn and self.turn.conversation is self.conversation else None


state = State()
