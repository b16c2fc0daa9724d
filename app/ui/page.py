"""Python's side of the page: regions that redraw when they change, and one-off commands."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from .errors import explain
from .html import Html
from .toasts import Toasts

Post = Callable[[str, object], object]
"""Takes a JSON list of commands, and the bytes or Blob that one of them needs."""


class Page:
    def __init__(self, post: Post) -> None:
        self.toasts = Toasts(self.refresh)
        self.toast = self.toasts.add
        self.tasks: set[asyncio.Task[None]] = set()
        """All the work that `spawn` began and that has not ended."""
        self._post = post
        self._draw: Callable[[], None] | None = None
        self._shown: dict[str, str] = {}
        self._lists: dict[str, dict[str, Html]] = {}
        self._kept: dict[str, dict[str, object]] = {}
        self._commands: list[dict[str, Any]] = []
        self._stale = False
        self._scheduled = False

    def connect(self, draw: Callable[[], None]) -> None:
        """`draw` shows every region; it runs once after any number of calls to `refresh`."""
        self._draw = draw
        self.draw_now()

    def refresh(self) -> None:
        """Redraw soon. Happens by itself after each action; only regions that changed are sent."""
        self._stale = True
        self._schedule()

    def draw_now(self) -> None:
        """For use before work that will hold the interpreter."""
        self._stale = True
        self._flush()

    def _schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            asyncio.get_event_loop().call_soon(self._flush)

    def _flush(self) -> None:
        if not self._draw:
            self._scheduled = False
            return
        # Commands such as `focus` refer to what this draw brings, so they go after it.
        waiting, self._commands = self._commands, []
        try:
            if self._stale:
                self._stale = False
                self._draw()
        finally:
            commands, self._commands = self._commands + waiting, []
            self._scheduled = False
            if commands:
                self._post(json.dumps(commands), None)

    def command(self, name: str, /, **arguments: object) -> None:
        """Queue one of the commands in static/page/commands.js."""
        self._commands.append({"command": name, **arguments})
        self._schedule()

    def keep(self, name: str, /, **arguments: object) -> None:
        """Send a command only when its arguments differ from the last time."""
        if self._kept.get(name) != arguments:
            self._kept[name] = arguments
            self.command(name, **arguments)

    def show(self, element_id: str, content: Html) -> None:
        """Make `content` the children of an element, unless it is what was last shown there."""
        if self._shown.get(element_id) != content:
            self._shown[element_id] = content
            self.command("fill", id=element_id, html=content)

    def show_list(self, element_id: str, items: Sequence[tuple[str, Html]]) -> None:
        """Like `show` for (id, element) pairs, but the page leaves unchanged items alone."""
        before = self._lists.get(element_id)
        if before is None or list(before.items()) != list(items):
            self._lists[element_id] = dict(items)
            shown = before or {}
            changed = [(key, None if shown.get(key) == item else item) for key, item in items]
            self.command("list", id=element_id, items=changed)

    def forget_list(self, element_id: str) -> None:
        """For a list whose container has left the page."""
        self._lists.pop(element_id, None)

    def forget_shown(self) -> None:
        """Send every region again, because Python may have refused a change to a control."""
        self._shown.clear()

    def focus(self, element_id: str) -> None:
        self.command("focus", id=element_id)

    def set_value(self, element_id: str, value: str) -> None:
        """Replace what the user has typed, even in the control that has the focus."""
        self.command("value", id=element_id, value=value)

    def save_file(
        self, name: str, data: object, media_type: str = "application/octet-stream"
    ) -> None:
        """Offer a `str`, `bytes` or a JavaScript Blob as a download."""
        self._post(json.dumps([{"command": "save", "name": name, "type": media_type}]), data)

    def spawn(
        self, work: Coroutine[Any, Any, object], *, redraw: bool = True
    ) -> asyncio.Task[None]:
        """Run in the background. A failure becomes a toast, and the page redraws at the end."""
        task = asyncio.ensure_future(self._supervise(work, redraw))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        # A task cancelled before its first step never starts `work`.
        task.add_done_callback(lambda _task: work.close())
        return task

    async def _supervise(self, work: Awaitable[object], redraw: bool) -> None:
        try:
            await work
        except KeyboardInterrupt:
            self.toast("Stopped")
        except Exception as error:
            self.toast(explain(error), tone="error")
        finally:
            if redraw:
                self.refresh()


async def read_file(file: Any) -> bytes:
    """The content of one of `Event.files`. Check `file.size` first."""
    data: bytes = (await file.arrayBuffer()).to_bytes()
    return data
