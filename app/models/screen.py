"""The page as a whole."""

from ..engines import mlc
from ..ui.html import Html, h
from . import adding, hub, library


async def enter() -> None:
    await library.refresh()
    await hub.enter()
    await mlc.enter()


def view() -> Html:
    return h.div(
        library.view(),
        mlc.stored_section(),
        adding.view(),
        hub.view(),
        class_="stack",
        on_drop=adding.add_files,
    )
