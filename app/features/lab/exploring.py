"""What the token view does: open, select, branch, compare, and score an unrecorded reply."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from llamatab.errors import LlamatabError
from llamatab.processors import Ids, Scores, Trace

from ...chat import turns
from ...chat.view import redraw
from ...core import chats, models
from ...core.session import Session
from ...ui.actions import Event
from . import jobs
from .shelf import Shelf, seed_of

if TYPE_CHECKING:
    from llamatab import Model
    from llamatab.conversation import Conversation, Message

_PREFERENCE = ("lab", "record-tokens")


@dataclass
class View:
    """The token view that is open on one reply."""

    selected: tuple[str, int] | None = None
    """A step of that reply, or of the one beside it, with its message's id."""
    progress: float = 0.0
    """How far scoring has come."""


class Explorer:
    def __init__(self) -> None:
        self.opened: dict[str, View] = {}
        self.records_all: bool | None = None
        """None until someone first looks at tokens, so that a plain chat never loads NumPy."""


@dataclass(frozen=True, kw_only=True)
class Steering:
    """How the lab wants one turn to go."""

    seed: int | None = None
    comparison: dict[str, Any] | None = None
    """Noted on the first reply. On its "side" named "without", no processor runs."""
    begin_with: Trace | None = None
    """The tokens that the first reply starts with."""


async def load_preference(session: Session) -> None:
    session.state(Explorer).records_all = await session.history.get(*_PREFERENCE)


async def set_recording(session: Session, event: Event) -> None:
    session.state(Explorer).records_all = event.checked
    await session.history.keep_record(*_PREFERENCE, event.checked)


def token_id(owner: str, message_id: str, index: int) -> str:
    return f"token-{owner}-{int(owner == message_id)}-{index}"


def side_of(message: Message) -> object:
    """Whether a comparison made this reply "with" or "without" the processors."""
    comparison = message.meta.get("comparison")
    return comparison.get("side") if isinstance(comparison, dict) else None


def partner(session: Session, message: Message) -> Message | None:
    """The other half of a comparison."""
    match message.meta.get("comparison"):
        case {"id": str(shared)}:
            for other in session.conversation.siblings(message.id):
                theirs = other.meta.get("comparison")
                if (
                    other.id != message.id
                    and isinstance(theirs, dict)
                    and theirs.get("id") == shared
                ):
                    return other
    return None


async def toggle(session: Session, message_id: str) -> None:
    explorer = session.state(Explorer)
    redraw(session, message_id)
    if explorer.opened.pop(message_id, None):
        jobs.stop(session, message_id)
        return
    explorer.opened[message_id] = View()
    await load_preference(session)
    if explorer.records_all is None:
        await set_recording(session, Event(checked=True))
    chat = session.conversation  # which may be another by now
    if message_id in chat and not chat[message_id].meta.get("trace") and can_score(session):
        await score(session, message_id)


def can_score(session: Session) -> bool:
    chosen = models.choice(session)
    if chosen and session.model and chosen.source == session.source:
        return session.model.capabilities.processors
    return bool(chosen and not chosen.leaves_device)


def select(session: Session, event: Event, owner: str, message_id: str) -> None:
    """A click among a reply's tokens. Each token's value is its index."""
    if event.value.isdecimal():
        _select(session, owner, message_id, int(event.value))


def _select(session: Session, owner: str, message_id: str, index: int) -> None:
    explorer = session.state(Explorer)
    if (
        explorer.opened[owner].selected is None
    ):  # Or the thread would follow the candidates, past the token.
        session.page.command("reveal", id=token_id(owner, message_id, index))
    explorer.opened[owner].selected = (message_id, index)
    redraw(session, owner)
    session.page.focus(token_id(owner, message_id, index))


def step(session: Session, event: Event, owner: str, message_id: str, count: int) -> None:
    """A key among a reply's tokens."""
    selected = session.state(Explorer).opened[owner].selected
    if event.key == "Escape":
        deselect(session, owner)
    elif selected is None or selected[0] != message_id:
        _select(session, owner, message_id, count - 1 if event.key == "End" else 0)
    else:
        moves = {"ArrowLeft": -1, "ArrowRight": 1, "Home": -count, "End": count}
        _select(
            session,
            owner,
            message_id,
            min(max(selected[1] + moves.get(event.key, 0), 0), count - 1),
        )


def deselect(session: Session, owner: str) -> None:
    explorer = session.state(Explorer)
    if selected := explorer.opened[owner].selected:
        session.page.focus(token_id(owner, *selected))
    explorer.opened[owner].selected = None
    redraw(session, owner)


async def branch(session: Session, message_id: str, index: int, token: int) -> None:
    """Write the reply again, the same up to `index` and with `token` there."""
    trace = Trace.from_json(session.conversation[message_id].meta["trace"]).branch(index, token)
    if written := await go_on(session, message_id, trace):
        _select(session, written.id, written.id, index)


async def go_on(session: Session, message_id: str, trace: Trace) -> Message | None:
    """Write another version of a reply, which begins with the tokens of `trace`."""
    turns.require_idle(session)
    message = session.conversation[message_id]
    await its_model(session, message)
    comparison = {"side": "without"} if side_of(message) == "without" else None
    steering = Steering(begin_with=trace, comparison=comparison)
    if written := await _regenerate(session, message, steering):
        session.state(Explorer).opened[written.id] = View()
        redraw(session, written.id)
    return written


async def compare(session: Session, message_id: str) -> None:
    """Answer twice with one seed. Both answers stay, as versions of the reply."""
    shelf = session.state(Shelf)
    conversation = session.conversation
    message = conversation[message_id]
    await shelf.load(session)
    if not shelf.switched_on(session, conversation):
        raise LlamatabError("No processor is on in this chat. Open Processors and switch one on.")
    seed = seed_of(conversation)
    shared = {"id": os.urandom(6).hex(), "seed": seed}
    for side in ("without", "with"):
        steering = Steering(seed=seed, comparison={**shared, "side": side})
        written = await _regenerate(session, message, steering)
        if not written or written.status not in ("complete", "length"):
            return
    if written:
        session.state(Explorer).opened[written.id] = View()
        redraw(session, written.id)


async def _regenerate(session: Session, message: Message, steering: Steering) -> Message | None:
    """The new version, unless it came to nothing or the user has left the chat."""
    conversation = session.conversation
    before = {sibling.id for sibling in conversation.siblings(message.id)}
    session.page.focus("stop")
    await turns.regenerate(session, message.id, steering)
    if conversation is not session.conversation:
        return None
    return next((m for m in conversation.siblings(message.id) if m.id not in before), None)


async def its_model(session: Session, message: Message) -> Model:
    """Token ids mean nothing to any model but the one that wrote them."""
    from . import running

    model = await running.local_model(session, "branch from a token")
    if (author := message.meta.get("scored_by") or message.meta.get("model")) != model.name:
        raise LlamatabError(
            f"These tokens are {author}'s, and this chat now uses {model.name}. "
            f"Choose {author} to branch from one of them."
        )
    return model


async def score(session: Session, message_id: str) -> None:
    redraw(session, message_id)
    await jobs.run(session, message_id, _score(session, session.conversation, message_id))
    redraw(session, message_id)


async def _score(session: Session, conversation: Conversation, message_id: str) -> None:
    """Lead the model through a reply that has no record, and note what it would have said."""
    message, view = conversation[message_id], session.state(Explorer).opened[message_id]
    if not message.text:
        return
    redraw(session, message_id)
    from . import running

    model = await running.local_model(session, "score tokens", conversation)
    tokens = await model.tokenize(message.text, special=False, exact=True)
    trace = Trace()

    def dictate(_input_ids: Ids, scores: Scores) -> None:
        scores[tokens[len(trace.steps)]] = float("inf")

    options: dict[str, Any] = {
        "max_tokens": len(tokens),
        "logits_processor": [dictate],
        "trace": trace,
        "literal_text": True,
    }
    async for _ in await model.create_chat_completion(
        turns.prompt_of(session, conversation, message_id, model), stream=True, **options
    ):
        if len(trace.steps) / len(tokens) > view.progress + 0.05:
            view.progress = len(trace.steps) / len(tokens)
            redraw(session, message_id)
    steps = [
        replace(
            each,
            candidates=tuple(c._replace(after=c.before) for c in each.candidates),
            entropy_after=each.entropy_before,
        )
        for each in trace.steps
    ]
    conversation.annotate(message_id, trace=Trace(steps=steps).to_json(), scored_by=model.name)
    await chats.save(session, conversation)
