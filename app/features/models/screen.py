"""The page as a whole."""

from ...core import places
from ...core.session import Session
from ...ui.html import Html, h
from . import adding, hub, library, removal


async def enter(session: Session) -> None:
    await library.refresh(session)
    await removal.find_users(session)
    await adding.enter(session)
    await hub.enter(session)


def view(session: Session) -> Html:
    return h.div(
        library.view(session),
        places.sections(session, "models"),
        adding.view(session),
        hub.view(session),
        class_="stack",
        on_drop=adding.add_files,
    )
