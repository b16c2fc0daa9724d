"""Standing messages above the chat, and passing ones under it."""

from ..core import places
from ..core.session import Session
from ..ui.actions import call
from ..ui.html import Child, Html, h, join
from ..ui.widgets import button, icon_button, notice


def view(session: Session) -> Html:
    return join(
        _unsaved(session),
        [
            notice(
                h.details(h.summary(shown.text, class_="clamped"))
                if key == "model"
                else shown.text,
                shown.button and button(*shown.button),
                icon_button("close", "Dismiss", shown.on_dismiss or call(_dismiss, key)),
                tone=shown.tone,
            )
            for key, shown in session.notices.items()
            if key != "model" or session.screen == "chat"
            if shown.button or not session.in_box  # Its visitor can do nothing about the others.
        ],
    )


def _unsaved(session: Session) -> Child:
    if not (failure := session.history.failure):
        return None
    export = places.link(session, "data", "Export") if session.screen != "data" else None
    return notice(
        f"{failure} This tab holds your work until it can be saved.",
        export and button(*export),
        tone="error",
    )


def _dismiss(session: Session, key: str) -> None:
    session.notify(key, None)


def toasts_view(session: Session) -> Html:
    rows = []
    for toast in session.page.toasts.shown.values():
        offer = ("Undo", call(_undo, toast.id)) if toast.undo else toast.button
        rows.append(
            h.div(
                h.div(toast.text, class_="notice-text"),
                offer and button(*offer, id=f"toast-{toast.id}-button"),
                icon_button("close", "Dismiss", call(_dismiss_toast, toast.id)),
                id=f"toast-{toast.id}",
                class_=["toast", toast.tone],
                role="alert" if toast.tone == "error" else None,
            )
        )
    return join(rows)


def _dismiss_toast(session: Session, toast_id: int) -> None:
    session.page.toasts.dismiss(toast_id)


async def _undo(session: Session, toast_id: int) -> None:
    await session.page.toasts.undo(toast_id)
