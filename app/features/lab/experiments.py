"""The Experiments screen: measurements with the open chat's model that are no part of a chat."""

from ...chat import live
from ...core import models
from ...core.session import Session
from ...ui import widgets
from ...ui.html import Html, h, join
from . import surprise, trials
from .shelf import Shelf


async def enter(session: Session) -> None:
    await session.state(Shelf).load(session)


def view(session: Session) -> Html:
    chosen = models.choice(session)
    if session.loading:
        status = live.loading_view(session.loading)
    elif chosen and not chosen.leaves_device:
        status = h.p(f"These use {chosen.label}, and the settings of the open chat.", class_="hint")
    else:
        advice = "These need a model that runs in this tab. Choose one in the chat first."
        status = widgets.notice(advice, tone="warn")
    return join(status, surprise.view(session), trials.view(session))
