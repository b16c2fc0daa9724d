"""Several ways for a reply to go on from one of its tokens, written together."""

import math
from contextlib import aclosing
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from llamatab.errors import ProcessorError
from llamatab.formats.token_charts import bits
from llamatab.processors import Trace

from ...chat import turns
from ...chat.view import redraw
from ...core.session import Session
from ...ui import widgets
from ...ui.actions import call
from ...ui.html import Child, Html, h
from ...ui.throttle import Throttle
from . import exploring, jobs, marks, running
from .shelf import Shelf, seed_of

COUNT = 4
_TOKENS = 32
_LEAD_TOKENS = 4
_SECONDS_BETWEEN_DRAWS = 0.3


@dataclass
class _Ways:
    message_id: str
    index: int
    """Of the first token in which they may differ."""
    sampled: bool
    traces: list[Trace] = field(default_factory=list)
    writing: bool = True


class _Shown(dict[str, _Ways]):
    """By the reply whose token view shows them."""


async def write(session: Session, owner: str, message_id: str, index: int, sampled: bool) -> None:
    """Each begins with one of the likeliest tokens at `index`, or is `sampled` from there."""
    turns.require_idle(session)
    exploring.deselect(session, owner)
    ways = session.state(_Shown)[owner] = _Ways(message_id, index, sampled)
    session.page.command("reveal", id=f"ways-{owner}")
    try:
        await turns.occupy(session, _write(session, owner, ways))
    except ProcessorError as error:
        running.note_failure(session, error)
        raise
    finally:
        ways.writing = False
        if not ways.traces:
            session.state(_Shown).pop(owner, None)
        redraw(session, owner)


async def _write(session: Session, owner: str, ways: _Ways) -> None:
    chat = session.conversation
    message, shelf = chat[ways.message_id], session.state(Shelf)
    model = await exploring.its_model(session, message)
    await shelf.load(session)
    keys = [] if exploring.side_of(message) == "without" else shelf.switched_on(session, chat)
    ways.traces = _beginnings(Trace.from_json(message.meta["trace"]), ways)
    shared = running.chat_options(chat, model) | {"max_tokens": _TOKENS}
    seed = seed_of(None)
    requests = [
        shared
        | await running.request_options(session, keys, model)
        | {"seed": seed + place, "trace": trace, "prefix_tokens": trace.tokens}
        for place, trace in enumerate(ways.traces)
    ]
    prompt = turns.prompt_of(session, chat, message.id, model)
    draw = Throttle(lambda: redraw(session, owner))

    async def one(options: dict[str, Any]) -> None:
        stream = await model.create_chat_completion(prompt, stream=True, **options)
        async with aclosing(stream):
            async for _ in stream:
                draw.soon(_SECONDS_BETWEEN_DRAWS)

    await jobs.together(map(one, requests))


def _beginnings(trace: Trace, ways: _Ways) -> list[Trace]:
    step = trace.steps[ways.index]
    allowed = [c for c in step.candidates if c.after > -math.inf and c.token not in step.ruled_out]
    ways.sampled = ways.sampled or not allowed
    if ways.sampled:
        return [Trace(trace.top, trace.steps[: ways.index]) for _ in range(COUNT)]
    likeliest = sorted(allowed, key=lambda candidate: -candidate.after)[:COUNT]
    return [trace.branch(ways.index, candidate.token) for candidate in likeliest]


def close(session: Session, owner: str) -> None:
    if (ways := session.state(_Shown).pop(owner, None)) and ways.writing:
        turns.stop(session)
    redraw(session, owner)


async def keep(session: Session, owner: str, place: int) -> None:
    """Make one of them a version of the reply, and write it to its end."""
    ways = session.state(_Shown)[owner]
    chosen = ways.traces[place]
    await exploring.go_on(session, ways.message_id, Trace(chosen.top, list(chosen.steps)))


def view(session: Session, owner: str) -> Child:
    if not (ways := session.state(_Shown).get(owner)):
        return None
    again = call(write, owner, ways.message_id, ways.index, True)
    return h.section(
        h.div(
            h.h3(f"Continuations from token {ways.index + 1}", class_="grow"),
            h.span("Writing…", class_="hint", role="status")
            if ways.writing
            else widgets.button("Sample instead" if not ways.sampled else "Sample again", again),
            widgets.icon_button("close", "Close continuations", call(close, owner)),
            class_="row",
        ),
        h.div(
            [_column(owner, ways, place) for place in range(len(ways.traces))],
            class_="token-columns",
        ),
        id=f"ways-{owner}",
        class_="stack ways",
        aria_label="Continuations",
    )


def _column(owner: str, ways: _Ways, place: int) -> Html:
    steps = ways.traces[place].steps
    lead, own = steps[max(ways.index - _LEAD_TOKENS, 0) : ways.index], steps[ways.index :]
    surprises = [bits(chosen.before) for step in own if (chosen := step.chosen)]
    name = f"Continuation {place + 1}"
    return h.section(
        h.div(
            h.span("…" * (ways.index > _LEAD_TOKENS), [step.text for step in lead], class_="muted"),
            [marks.token(step.text, marks.logprob_of(step)) for step in own],
            class_="tokens plain",
            dir="auto",
        ),
        h.div(
            h.span(bool(surprises) and f"{fmean(surprises):.1f} bits a token", class_="hint"),
            not ways.writing
            and widgets.button("Keep", call(keep, owner, place), aria_label=f"Keep {name.lower()}"),
            class_="spread",
        ),
        aria_label=name,
    )
