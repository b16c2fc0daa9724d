"""Standing messages above the chat, and passing ones over it."""

from . import ui
from .state import Notice, state
from .ui.actions import Event, call
from .ui.html import Html, h, join
from .ui.widgets import Tone, button, icon_button, notice


def post(
    key: str,
    text: str,
    *,
    tone: Tone = "warn",
    button: tuple[str, object] | None = None,
    on_dismiss: object = None,
) -> None:
    """Show a notice until it is dismissed, withdrawn or replaced by one with the same key."""
    state.notices[key] = Notice(text, tone, button, on_dismiss)
    ui.refresh()


def withdraw(key: str) -> None:
    state.notices.pop(key, None)
    ui.refresh()


def _dismiss(_event: Event, key: str) -> None:
    withdraw(key)


def _dismiss_toast(_event: Event, toast_id: int) -> None:
    ui.dismiss_toast(toast_id)


def view() -> Html:
    return join(
        notice(
            shown.text,
            shown.button and button(*shown.button),
            icon_button("close", "Dismiss", shown.on_dismiss or call(_dismiss, key)),
            tone=shown.tone,
        )
        for key, shown in state.notices.items()
        if key != "model" or state.screen == "chat"
    )


def toasts_view() -> Html:
    return join(
        h.div(
            h.div(toast.text, class_="notice-text"),
            toast.button and button(*toast.button, id=f"toast-{toast.id}-button"),
            icon_button("close", "Dismiss", call(_dismiss_toast, toast.id)),
            id=f"toast-{toast.id}",
            class_=["toast", toast.tone],
            role="alert" if toast.tone == "error" else None,
        )
        for toast in ui.toasts
    )
