"""What the service worker reports: saving for offline use, updates, and what is switched off."""

from typing import Any

from llamatab.errors import LlamatabError

from . import notices, ui
from .state import state
from .ui.actions import Event
from .ui.html import Child, h
from .ui.widgets import icon

_phase = "unavailable"
_fraction = 0.0
_previous: dict[str, Any] = {}


def take(report: dict[str, Any]) -> None:
    """Take a state from static/offline.js. A dismissed notice returns only if its news changes."""
    global _phase, _fraction
    _phase, _fraction = report["phase"], report["done"] / (report["total"] or 1)
    if report["notices"] and report["notices"] != _previous.get("notices"):
        notices.post("offline", "\n".join(report["notices"]))
    if report["update"] and not _previous.get("update"):
        notices.post("update", "A new version is ready.", tone="info", button=("Update", _update))
    _previous.update(report)


def save(_event: Event | None = None) -> None:
    ui.command("save_offline")


def _update(_event: Event) -> None:
    if state.busy:
        raise LlamatabError("Updating reloads the page. Let the reply finish, or press Stop.")
    ui.command("apply_update")


def view() -> Child:
    if _phase == "incomplete":
        label = [icon("alert"), "Not saved for offline use. Retry"]
        return h.button(label, type="button", class_="nav-link small", on_click=save)
    if _phase == "saving":
        return h.p(icon("download"), f"Saving for offline use {_fraction:.0%}", class_="offline")
    return _phase == "ready" and h.p(icon("check"), "Ready offline", class_="offline")
