"""The reply while it is written. It redraws a few times a second, and only its last block."""

from __future__ import annotations

import asyncio
import time
from functools import partial
from typing import TYPE_CHECKING

from llamatab.formats.sizes import format_size

from ..core import models
from ..core.session import Choice, Loading, Session
from ..core.turn import Turn
from ..ui import markdown, widgets
from ..ui.html import Html, h
from ..ui.throttle import Throttle
from . import parts

if TYPE_CHECKING:
    from llamatab.progress import Progress

_ARTICLE = h.div(
    h.article(
        h.div(id="live", class_="live"), data_role="assistant", aria_busy=True, aria_label="Reply"
    ),
    h.div(class_="turn-foot"),
    id="live-turn",
    class_="turn assistant",
)

SECONDS_OF_SILENCE = 10.0
_SECONDS_BETWEEN_DRAWS = 0.08
# Where the engine has a thread on every core, each draw stalls all of them.
_SECONDS_WHEN_CROWDED = 0.3
_STAGES = {"download": "Downloading", "verify": "Checking", "load": "Loading"}


class _Live:
    text: markdown.Live | None = None
    owner: tuple[Turn, str] | None = None
    """The turn and the message that `text` shows."""
    throttle: Throttle | None = None
    watch: asyncio.Handle | None = None


def _throttle(session: Session) -> Throttle:
    live = session.state(_Live)
    live.throttle = live.throttle or Throttle(partial(_show, session))
    return live.throttle


def _interval(session: Session) -> float:
    model = session.model
    crowded = model and model.device == "cpu" and model.report.get("threads", 0) >= session.cores
    return _SECONDS_WHEN_CROWDED if crowded else _SECONDS_BETWEEN_DRAWS


def chunk_delay(session: Session) -> float:
    """How long the engine may keep words: a little over a draw's interval, so that none waits."""
    return 1.1 * _interval(session)


def draw_soon(session: Session) -> None:
    _throttle(session).soon(_interval(session))


def draw(session: Session) -> None:
    _throttle(session).now()


def _show(session: Session) -> None:
    live = session.state(_Live)
    if turn := session.visible_turn:
        session.page.show_list("replying", [("live-turn", _ARTICLE)])
        session.page.show_list("live", [*_items(session, turn), *_silence(session, turn)])
        if live.text and turn.message:
            live.text.draw(turn.message.text)
    else:
        live.owner = None
        session.page.show_list("replying", [])
        session.page.forget_list("live")


def _items(session: Session, turn: Turn) -> list[tuple[str, Html]]:
    live, items = session.state(_Live), []
    if message := turn.message:
        if live.owner != (turn, message.id):
            live.owner, live.text = (turn, message.id), markdown.Live(session.page, "live-text")
        if message.reasoning:
            fold = parts.reasoning(message.reasoning, growing=not message.text)
            items.append(("live-reasoning", h.div(fold, id="live-reasoning")))
        if message.text:
            items.append(("live-text", h.div(id="live-text", class_="markdown")))
        if message.tool_calls:
            calls = map(parts.tool_call, message.tool_calls)
            items.append(("live-calls", h.div(calls, id="live-calls", class_="stack")))
    if session.loading or not items:
        status = loading_view(session.loading) if session.loading else _status(turn)
        items.append(("live-status", h.div(status, id="live-status")))
    return items


def _silence(session: Session, turn: Turn) -> list[tuple[str, Html]]:
    """A notice once a server has been quiet for a while. Until then, it looks again later."""
    chosen, live = models.choice(session), session.state(_Live)
    if not (chosen and chosen.leaves_device) or turn.activity:
        return []
    if live.watch:
        live.watch.cancel()
    if (wait := turn.heard_at + SECONDS_OF_SILENCE - time.monotonic()) > 0:
        live.watch = asyncio.get_event_loop().call_later(wait, draw, session)
        return []
    text = f"The server {chosen.label} is not sending anything. Go on waiting, or press Stop."
    return [("live-silence", h.div(widgets.notice(text, tone="warn"), id="live-silence"))]


def _status(turn: Turn) -> Html:
    if (progress := turn.progress) and progress.done < progress.total:
        amount = f"{progress.done:,} of {progress.total:,} tokens"
        return _meter("Reading the chat", amount, progress)
    return h.p(turn.activity or "Writing…", class_="muted small")


def loading_view(loading: Loading) -> Html:
    progress, chosen = loading.progress, Choice(loading.source)
    if chosen.leaves_device:
        return _meter(f"Connecting to {chosen.label}…", "", None)
    label = f"{_STAGES.get(progress.stage if progress else '', 'Loading')} {loading.source}"
    if progress and progress.stage != "load" and progress.total:
        amount = f"{format_size(progress.done)} of {format_size(progress.total)}"
        return _meter(label, amount, progress)
    return _meter(f"{label}…", "", progress)


def _meter(label: str, amount: str, progress: Progress | None) -> Html:
    return h.div(
        h.div(h.span(label, class_="truncate"), h.span(amount), class_="spread"),
        widgets.progress(label, progress.fraction if progress else 0),
        class_="meter muted small",
    )
