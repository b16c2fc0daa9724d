"""Python's side of the page: regions that redraw when they change, and one-off commands."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, NamedTuple

from llamatab.errors import LlamatabError

from .html import Html
from .widgets import Tone

Post = Callable[[str, object], object]
"""Takes a JSON list of commands, and the bytes or Blob that one of them needs."""

_TOAST_SECONDS = 8.0


class Toast(NamedTuple):
    id: int
    text: str
    tone: Tone
    button: tuple[str, object] | None


class _Page:
    def __init__(self) -> None:
        self.post: Post | None = None
        self.draw: Callable[[], None] | None = None
        self.shown: dict[str, str] = {}
        self.lists: dict[str, dict[str, Html]] = {}
        self.kept: dict[str, dict[str, object]] = {}
        self.commands: list[dict[str, Any]] = []
        self.stale = False
        self.scheduled = False
        self.toast_count = 0


_page = _Page()
_tasks: set[asyncio.Task[None]] = set()
toasts: list[Toast] = []


def connect(post: Post, draw: Callable[[], None]) -> None:
    """`draw` shows every region; it runs once after any number of calls to `refresh`."""
    _page.post, _page.draw = post, draw
    refresh()


def refresh() -> None:
    """Redraw soon. Happens by itself after each action; only regions that changed are sent."""
    _page.stale = True
    _schedule()


def _schedule() -> None:
    if not _page.scheduled:
        _page.scheduled = True
        asyncio.get_event_loop().call_soon(flush)


def flush() -> None:
    """Redraw now: for use before work that will hold the interpreter."""
    if not (_page.post and _page.draw):
        _page.scheduled = False
        return
    # Commands such as `focus` refer to what this draw brings, so they go after it.
    waiting, _page.commands = _page.commands, []
    try:
        if _page.stale:
            _page.stale = False
            _page.draw()
    finally:
        commands, _page.commands = _page.commands + waiting, []
        _page.scheduled = False
        if commands:
            _page.post(json.dumps(commands), None)


def command(name: str, /, **arguments: object) -> None:
    """Queue one of the commands in static/page/commands.js."""
    _page.commands.append({"command": name, **arguments})
    _schedule()


def show(element_id: str, content: Html) -> None:
    """Make `content` the children of an element, unless it is what was last shown there."""
    if _page.shown.get(element_id) != content:
        _page.shown[element_id] = content
        command("fill", id=element_id, html=content)


def show_list(element_id: str, items: Sequence[tuple[str, Html]]) -> None:
    """Like `show` for (id, element) pairs, but the page leaves unchanged items alone."""
    before = _page.lists.get(element_id)
    if before is None or list(before.items()) != list(items):
        _page.lists[element_id] = dict(items)
        changed = [(key, None if (before or {}).get(key) == item else item) for key, item in items]
        command("list", id=element_id, items=changed)


def set_attributes(element_id: str, **attributes: object) -> None:
    """Set or, with `None`, remove attributes of an element of the shell."""
    named = {name.replace("_", "-"): value for name, value in attributes.items()}
    keep("attributes", id=element_id, attributes=named)


def keep(name: str, /, **arguments: object) -> None:
    """Send a command only when its arguments differ from the last time."""
    if _page.kept.get(name) != arguments:
        _page.kept[name] = arguments
        command(name, **arguments)


def forget_list(element_id: str) -> None:
    """For a list whose container has left the page."""
    _page.lists.pop(element_id, None)


def forget_shown() -> None:
    """Send every region again, because the user changed a control that Python may have refused."""
    _page.shown.clear()


def focus(element_id: str) -> None:
    command("focus", id=element_id)


def set_value(element_id: str, value: str) -> None:
    """Replace what the user has typed, even in the control that has the focus."""
    command("value", id=element_id, value=value)


def copy(text: str) -> None:
    command("copy", text=text)
    toast("Copied", seconds=2)


def announce(text: str) -> None:
    """Say something to screen readers only."""
    command("announce", text=text)


def save_file(name: str, data: object, media_type: str = "application/octet-stream") -> None:
    """Offer a `str`, `bytes` or a JavaScript Blob as a download."""
    if _page.post:
        _page.post(json.dumps([{"command": "save", "name": name, "type": media_type}]), data)


async def read_file(file: Any) -> bytes:
    """The content of one of `Event.files`. Check `file.size` first."""
    data: bytes = (await file.arrayBuffer()).to_bytes()
    return data


def toast(
    text: str,
    *,
    tone: Tone = "info",
    button: tuple[str, object] | None = None,
    seconds: float = _TOAST_SECONDS,
) -> int:
    """A passing message, with an optional (label, action). Errors stay until dismissed."""
    _page.toast_count += 1
    others = [old for old in toasts if old.button or old.text != text]
    toasts[:] = [*others[-2:], Toast(_page.toast_count, text, tone, button)]
    if tone != "error":
        asyncio.get_event_loop().call_later(seconds, dismiss_toast, _page.toast_count)
    refresh()
    return _page.toast_count


def dismiss_toast(toast_id: int) -> None:
    toasts[:] = [old for old in toasts if old.id != toast_id]
    refresh()


def explain(error: BaseException) -> str:
    """Words for the user. An error that is not ours by design also goes to the console."""
    if isinstance(error, LlamatabError):
        return str(error)
    import traceback

    traceback.print_exception(error)
    return f"Something went wrong ({type(error).__name__}: {error}). Try again, or reload the page."


def spawn(work: Coroutine[Any, Any, object], *, redraw: bool = True) -> asyncio.Task[None]:
    """Run in the background. A failure becomes a toast, and the page redraws at the end."""
    task = asyncio.ensure_future(_supervise(work, redraw))
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    # A task cancelled before its first step never starts `work`.
    task.add_done_callback(lambda _task: work.close())
    return task


async def _supervise(work: Awaitable[object], redraw: bool) -> None:
    try:
        await work
    except KeyboardInterrupt:
        toast("Stopped")
    except Exception as error:
        toast(explain(error), tone="error")
    finally:
        if redraw:
            refresh()
