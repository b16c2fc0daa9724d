"""The console's working folder: the user's files go in, and what code writes comes out."""

import importlib
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from llamatab.errors import FormatError, LlamatabError
from llamatab.formats.sizes import format_size

from ...core.session import Session
from ...ui import widgets
from ...ui.actions import Event, call
from ...ui.html import Child, h
from ...ui.page import read_file

_MAX_BYTES = 200_000_000
_MOST_LISTED = 200


def _names() -> list[str]:
    found = (path for path in Path().rglob("*") if "__pycache__" not in path.parts)
    return sorted(str(path) for path in islice(filter(Path.is_file, found), _MOST_LISTED))


def view(edit: Callable[[Session, str], object]) -> Child:
    """`edit` is the action that puts a script into the console's box."""
    rows = [
        h.li(
            h.span(name, class_="grow truncate mono"),
            h.span(format_size(Path(name).stat().st_size), class_="hint"),
            name.lower().endswith(".py")
            and widgets.icon_button("edit", f"Edit {name}", call(edit, name)),
            widgets.icon_button("download", f"Save {name}", call(save, name)),
            widgets.icon_button("trash", f"Remove {name}", call(remove, name)),
        )
        for name in _names()
    ]
    return bool(rows) and h.section(
        h.ul(rows, class_="list lab-list lab-scripts"),
        h.p("These files last until the page is closed. Save those that you want.", class_="hint"),
        class_="stack",
        aria_label="Files",
    )


async def take(session: Session, event: Event) -> None:
    # Last, so that a file named like one of Python's own modules cannot take its place.
    folder = str(Path.cwd())
    sys.path[:] = [*(entry for entry in sys.path if entry not in ("", folder)), folder]
    for file in event.files:
        if file.size > _MAX_BYTES:
            raise FormatError(
                f"{file.name} is {format_size(file.size)}, and the console holds files of up to "
                f"{format_size(_MAX_BYTES)} in memory. Open a part of it."
            )
        path, data = Path(Path(file.name).name), await read_file(file)
        if path.is_dir():
            raise LlamatabError(f"There is a folder named {path} here. Rename the file.")
        if path.exists():
            _offer_undo(session, path, "Replaced")
        path.write_bytes(data)
    importlib.invalidate_caches()


def read(name: str) -> bytes:
    try:
        return Path(name).read_bytes()
    except OSError:
        raise LlamatabError(f"{name} is no longer in the console's folder.") from None


def save(session: Session, name: str) -> None:
    session.page.save_file(Path(name).name, read(name))


def remove(session: Session, name: str) -> None:
    _offer_undo(session, Path(name), "Removed")
    Path(name).unlink()


def _offer_undo(session: Session, path: Path, deed: str) -> None:
    data, place = read(str(path)), path.resolve()

    async def undo() -> None:
        place.write_bytes(data)

    session.page.toast(f"{deed} {path}", undo=undo)
