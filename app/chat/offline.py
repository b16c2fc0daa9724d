"""What the service worker reports: saving for offline use, updates, and what is switched off."""

from typing import Any

from llamatab.errors import LlamatabError

from ..core.session import Notice, Session
from ..ui.html import Child, h
from ..ui.widgets import icon


class _Report(dict[str, Any]):
    """The last state from static/offline.js."""


def take(session: Session, report: dict[str, Any]) -> None:
    """A dismissed notice returns only if its news changes."""
    previous = session.state(_Report)
    if report["notices"] and report["notices"] != previous.get("notices"):
        session.notify("offline", Notice("\n".join(report["notices"])))
    if report["update"] and not previous.get("update"):
        session.notify("update", Notice("A new version is ready.", "info", ("Update", _update)))
    previous.update(report)


def save(session: Session) -> None:
    session.page.command("save_offline")


def _update(session: Session) -> None:
    if session.busy:
        raise LlamatabError("Updating reloads the page. Let the reply finish, or press Stop.")
    session.page.command("apply_update")


def view(session: Session) -> Child:
    report = session.state(_Report)
    phase = report.get("phase")
    if phase == "incomplete":
        label = [icon("alert"), "Not saved for offline use. Retry"]
        return h.button(label, type="button", class_="nav-link small", on_click=save)
    if phase == "saving":
        fraction = report["done"] / (report["total"] or 1)
        return h.p(icon("download"), f"Saving for offline use {fraction:.0%}", class_="offline")
    return phase == "ready" and h.p(icon("check"), "Ready offline", class_="offline")
