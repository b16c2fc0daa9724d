"""The session: all that one tab shows and holds. Actions change it, and views read it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import llamatab

from .drafts import Drafts

if TYPE_CHECKING:
    import asyncio

    from llamatab import Model
    from llamatab.conversation import Conversation
    from llamatab.history import Summary
    from llamatab.history.holding import HoldingHistory
    from llamatab.progress import Progress

    from ..ui.page import Page
    from ..ui.widgets import Tone
    from .turn import Turn

T = TypeVar("T")


class Choice(NamedTuple):
    """A model that the picker offers, or that a chat names."""

    source: str
    size: int = 0
    needs_download: bool = False
    missing: bool = False
    """A chat names it, and this device does not have it."""

    @property
    def leaves_device(self) -> bool:
        """Known from the source alone, so that the warning can come before the first message."""
        return not llamatab.source_kind(self.source).local

    @property
    def label(self) -> str:
        return self.source.partition(":")[2] if self.leaves_device else self.source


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


class Session:
    conversation: Conversation
    """The chat on screen."""
    blank: Conversation
    """The chat that New chat opens. It is stored with its first message."""

    def __init__(
        self, page: Page, history: HoldingHistory, site: dict[str, Any], *, tab: str, cores: int
    ) -> None:
        """`tab` names the browser tab, and stays the same when that tab is reloaded."""
        self.page = page
        self.history = history
        self.site = site
        self.cores = cores
        self.drafts = Drafts(history, tab, page)

        self.summaries: list[Summary] = []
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
        self.detail = ""
        """What follows the screen's name in the address."""
        self.panel: str | None = None
        self.drawer = False
        self.in_box = False
        """The page is the compact chat box, which offers only the chat."""
        self.theme = "system"
        self.notices: dict[str, Notice] = {}
        self._states: dict[type, Any] = {}

    def state(self, kind: type[T]) -> T:
        """This session's one instance of a module's own state class, made on first need."""
        if kind not in self._states:
            self._states[kind] = kind()
        state: T = self._states[kind]
        return state

    @property
    def busy(self) -> bool:
        return self.task is not None

    @property
    def visible_turn(self) -> Turn | None:
        """The reply in the making, unless it belongs to another chat."""
        return self.turn if self.turn and self.turn.conversation is self.conversation else None

    @property
    def scope(self) -> str:
        """What the keys of the open chat's drafts begin with."""
        return "new" if self.conversation is self.blank else self.conversation.id

    def notify(self, key: str, notice: Notice | None) -> None:
        """Show a notice until it is dismissed or replaced, or with `None` withdraw it."""
        if notice:
            self.notices[key] = notice
        else:
            self.notices.pop(key, None)
        self.page.refresh()
