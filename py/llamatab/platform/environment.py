"""The one boundary between the library and the place where it runs."""

from typing import Protocol

from .database import Database
from .http import Send
from .storage import Platform


class Environment(Protocol):
    """The modules `browser.environment` and `host.environment` each have this shape."""

    @property
    def send(self) -> Send: ...

    def origin(self) -> str | None:
        """The page's origin, which a server must allow. None outside a browser."""

    def require_browser(self, what: str) -> None:
        """Raise `UnsupportedError` outside a browser. `what` opens the message."""

    async def require(self, *packages: str) -> None:
        """Make these bundled packages importable."""

    def require_now(self, *packages: str) -> None:
        """`require` for a caller that cannot wait. It blocks the thread while they load."""

    async def give_way(self) -> None:
        """For long work to call between its steps, so that a click or a cancel gets through."""

    async def open_database(self, name: str) -> Database:
        """Raises `StorageError` where records cannot be kept."""

    async def open_platform(self) -> Platform:
        """Everything that the model store works with."""
