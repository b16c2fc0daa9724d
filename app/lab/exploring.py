"""What the token view does: open, select, branch, compare, and score an unrecorded reply."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from llamatab.errors import LlamatabError
from llamatab.processors import Ids, Scores, Trace

from .. import chat, conversations, records, session, thread, ui
from ..state import state
from ..ui.actions import Event
from . import jobs, shelf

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


views: dict[str, View] = {}
_records_all: bool | None = None


async def load_preference() -> None:
    global _records_all
    _records_all = await state.history.get(*_PREFERENCE)


def records_all() -> bool:
    """Off until someone first looks at tokens, so that a plain chat never loads NumPy."""
    return bool(_records_all)


async def set_recording(event: Event) -> None:
    global _records_all
    _records_all = event.checked
    await state.history.put(*_PREFERENCE, event.checked)


def token_id(owner: str, message_id: str, index: int) -> str:
    return f"token-{owner}-{int(owner == message_id)}-{index}"


def side_of(message: Message) -> object:
    """Whether a comparison made this reply "with" or "without" the processors."""
    comparison = message.meta.get("comparison")
    return comparison.get("side") if isinstance(comparison, dict) else None


def partner(message: Message) -> Message | None:
    """The other half of a comparison."""
    match message.meta.get("comparison"):
        case {"id": str(shared)}:
            for other in state.conversation.siblings(message.id):
                theirs = other.meta.get("comparison")
                if (
                    other.id != message.id
                    and isinstance(theirs, dict)
                    and theirs.get("id") == shared
                ):
                    return other
    return None


async def toggle(_event: Event, message_id: str) -> None:
    thread.redraw(message_id)
    if views.pop(message_id, None):
        jobs.stop(None, message_id)
        return
    views[message_id] = View()
    await load_preference()
    if _records_all is None:
        await set_recording(Event(checked=True))
    if not state.conversation[message_id].meta.get("trace"):
        await score(None, message_id)


def select(event: Event, owner: str, message_id: str) -> None:
    """A click among a reply's tokens. Each token's value is its index."""
    if event.value.isdecimal():
        _select(owner, message_id, int(event.value))


def _select(owner: str, message_id: str, index: int) -> None:
    if views[owner].selected is None:  # Or the thread would follow the candidates, past the token.
        ui.command("reveal", id=token_id(owner, message_id, index))
    views[owner].selected = (message_id, index)
    thread.redraw(owner)
    ui.focus(token_id(owner, message_id, index))


def step(event: Event, owner: str, message_id: str, count: int) -> None:
    """A key among a reply's tokens."""
    selected = views[owner].selected
    if event.key == "Escape":
        deselect(event, owner)
    elif selected is None or selected[0] != message_id:
        _select(owner, message_id, count - 1 if event.key == "End" else 0)
    else:
        moves = {"ArrowLeft": -1, "ArrowRight": 1, "Home": -count, "End": count}
        _select(owner, message_id, min(max(selected[1] + moves.get(event.key, 0), 0), count - 1))


def deselect(_event: Event, owner: str) -> None:
    if selected := views[owner].selected:
        ui.focus(token_id(owner, *selected))
    views[owner].selected = None
    thread.redraw(owner)


async def branch(_event: Event, message_id: str, index: int, token: int) -> None:
    """Write the reply again, the same up to `index` and with `token` there."""
    chat.require_idle()
    message = state.conversation[message_id]
    await _its_model(message)
    trace = Trace.from_json(message.meta["trace"]).branch(index, token)
    extra: dict[str, Any] = {"trace": trace, "prefix_tokens": trace.tokens}
    if side_of(message) == "without":
        extra["comparison"] = {"side": "without"}
    if written := await _regenerate(message, **extra):
        views[written.id] = View()
        _select(written.id, written.id, index)


async def compare(_event: Event, message_id: str) -> None:
    """Answer twice with one seed. Both answers stay, as versions of the reply."""
    conversation = state.conversation
    message = conversation[message_id]
    await shelf.load()
    if not shelf.switched_on(conversation):
        raise LlamatabError("No processor is on in this chat. Open Processors and switch one on.")
    seed = records.table(conversation.settings, "options").get("seed", -1)
    if not isinstance(seed, int) or seed < 0:
        seed = int.from_bytes(os.urandom(2))
    shared = {"id": os.urandom(6).hex(), "seed": seed}
    for side in ("without", "with"):
        written = await _regenerate(
            message,
            seed=seed,
            comparison={**shared, "side": side},
            without_processors=side == "without",
        )
        if not written or written.status not in ("complete", "length"):
            return
    if written:
        views[written.id] = View()
        thread.redraw(written.id)


async def _regenerate(message: Message, **extra: Any) -> Message | None:
    """The new version, unless it came to nothing or the user has left the chat."""
    conversation = state.conversation
    before = {sibling.id for sibling in conversation.siblings(message.id)}
    ui.focus("stop")
    await chat.regenerate(message.id, **extra)
    if conversation is not state.conversation:
        return None
    return next((m for m in conversation.siblings(message.id) if m.id not in before), None)


async def _its_model(message: Message) -> Model:
    """Token ids mean nothing to any model but the one that wrote them."""
    model = await session.ensure_model()
    if (author := message.meta.get("scored_by") or message.meta.get("model")) != model.name:
        raise LlamatabError(
            f"These tokens are {author}'s, and this chat now uses {model.name}. "
            f"Choose {author} to branch from one of them."
        )
    return model


async def score(_event: Event | None, message_id: str) -> None:
    thread.redraw(message_id)
    await jobs.run(message_id, _score(state.conversation, message_id))
    thread.redraw(message_id)


async def _score(conversation: Conversation, message_id: str) -> None:
    """Lead the model through a reply that has no record, and note what it would have said."""
    message, view = conversation[message_id], views[message_id]
    if not message.text:
        return
    thread.redraw(message_id)
    model = await session.ensure_model(conversation)
    tokens = await model.tokenize(message.text, special=False)
    trace = Trace()

    def dictate(_input_ids: Ids, scores: Scores) -> None:
        scores[tokens[len(trace.steps)]] = float("inf")

    options: dict[str, Any] = {
        "max_tokens": len(tokens),
        "logits_processor": [dictate],
        "trace": trace,
    }
    async for _ in await model.create_chat_completion(
        _prompt(conversation, message), stream=True, **options
    ):
        if len(trace.steps) / len(tokens) > view.progress + 0.05:
            view.progress = len(trace.steps) / len(tokens)
            thread.redraw(message_id)
    steps = [
        replace(
            each,
            candidates=tuple(c._replace(after=c.before) for c in each.candidates),
            entropy_after=each.entropy_before,
        )
        for each in trace.steps
    ]
    conversation.annotate(message_id, trace=Trace(steps=steps).to_json(), scored_by=model.name)
    await conversations.save(conversation)


def _prompt(conversation: Conversation, reply: Message) -> list[Any]:
    """The messages that a reply was written after, without any that were trimmed then."""
    path = [m for m in conversation.path_to(reply.parent) if m.status != "refused"]
    match reply.meta.get("context"):
        case {"start": str(start)}:
            path = path[next((i for i, m in enumerate(path) if m.id == start), 0) :]
    system = [{"role": "system", "content": conversation.system}] if conversation.system else []
    return system + [message.to_openai() for message in path]
