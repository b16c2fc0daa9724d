"""The reply while it is written. It redraws a few times a second, and only what is new."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import parts, ui
from .state import Loading, Turn, state
from .throttle import Throttle
from .ui import markdown, widgets
from .ui.html import Html, h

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

_SECONDS_BETWEEN_DRAWS = 0.08
# Where the engine has a thread on every core, each draw stalls all of them.
_SECONDS_WHEN_CROWDED = 0.3
_STAGES = {"download": "Downloading", "verify": "Checking", "load": "Loading"}


_text = markdown.Live(ui, "live-text")
_text_owner: tuple[Turn, str] | None = None


def _interval() -> float:
    model = state.model
    crowded = model and model.device == "cpu" and model.report.get("threads", 0) >= state.cores
    return _SECONDS_WHEN_CROWDED if crowded else _SECONDS_BETWEEN_DRAWS


def chunk_delay() -> float:
    """How long the engine may keep words: a little over a draw's interval, so that none waits."""
    return 1.1 * _interval()


def draw_soon() -> None:
    _throttle.soon(_interval())


def draw() -> None:
    _throttle.now()


def _show() -> None:
    global _text_owner
    if turn := state.visible_turn:
        ui.show_list("replying", [("live-turn", _ARTICLE)])
        ui.show_list("live", _items(turn))
        _text.draw(turn.message.text if turn.message else "")
    else:
        _text_owner = None
        ui.show_list("replying", [])
        ui.forget_list("live")


_throttle = Throttle(_show)


def _items(turn: Turn) -> list[tuple[str, Html]]:
    global _text, _text_owner
    items = []
    if message := turn.message:
        if _text_owner != (turn, message.id):
            _text, _text_owner = markdown.Live(ui, "live-text"), (turn, message.id)
        if message.reasoning:
            fold = parts.reasoning(message.reasoning, growing=not message.text)
            items.append(("live-reasoning", h.div(fold, id="live-reasoning")))
        if message.text:
            items.append(("live-text", h.div(id="live-text", class_="markdown")))
        if message.tool_calls:
            calls = map(parts.tool_call, message.tool_calls)
            items.append(("live-calls", h.div(calls, id="live-calls", class_="stack")))
    if state.loading or not items:
        items.append(("live-status", h.div(_status(turn), id="live-status")))
    return items


def _status(turn: Turn) -> Html:
    if state.loading:
        return loading_view(state.loading)
    if (progress := turn.progress) and progress.done < progress.total:
        return _meter(
            "Reading the chat", f"{progress.done:,} of {progress.total:,} tokens", progress
        )
    return h.p(turn.activity or "Writing…", class_="muted small")


def loading_view(loading: Loading) -> Html:
    progress = loading.progress
    label = f"{_STAGES.get(progress.stage if progress else '', 'Loading')} {loading.source}"
    if progress and progress.stage != "load" and progress.total:
        amount = f"{widgets.size(progress.done)} of {widgets.size(progress.total)}"
        return _meter(label, amount, progress)
    return _meter(f"{label}…", "", progress)


def _meter(label: str, amount: str, progress: Progress | None) -> Html:
    return h.div(
        h.div(h.span(label, class_="truncate"), h.span(amount), class_="spread"),
        widgets.progress(label, progress.fraction if progress else 0),
        class_="meter muted small",
    )
