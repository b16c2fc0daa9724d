"""Running a turn: load the model, stream the reply, call tools, and go on until it is done."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from contextlib import aclosing, closing
from functools import partial
from typing import TYPE_CHECKING, Any

import llamatab
from llamatab.errors import LlamatabError

from ..core import chats, models, records
from ..core.feature import features
from ..core.session import Session
from ..core.turn import Reply, Turn
from ..ui import markdown
from ..ui.errors import explain
from . import live, view

if TYPE_CHECKING:
    from llamatab import Model
    from llamatab.conversation import Conversation, Message
    from llamatab.progress import Progress

Json = dict[str, Any]
Generate = Callable[..., AsyncGenerator[str, None]]
"""One of `Conversation`'s generating methods, waiting for a model and request keywords."""


def require_idle(session: Session) -> None:
    if session.busy:
        raise LlamatabError("A reply is still being written. Wait for it, or press Stop.")


def answer(session: Session) -> asyncio.Task[None]:
    """Reply to the chat on screen as it stands."""
    chat = session.conversation
    return _begin(session, Turn(chat, chat.leaf), chat.reply)


def can_continue(session: Session, message: Message) -> bool:
    if not (message.role == "assistant" and message.text and message.status != "complete"):
        return False
    chosen = models.choice(session)
    if chosen and session.model and chosen.source == session.source:
        return session.model.capabilities.continuation
    return not (chosen and chosen.leaves_device)


def resume(session: Session) -> asyncio.Task[None]:
    """Continue the last reply."""
    chat = session.conversation
    turn = Turn(chat, chat.path[-1].parent)
    turn.message = chat.path[-1]
    return _begin(session, turn, chat.resume)


async def regenerate(session: Session, message_id: str, *wishes: object) -> None:
    """Write another version of a reply. A feature finds its `wishes` again with `Turn.wish`."""
    chat = session.conversation
    turn = Turn(chat, chat[message_id].parent, *wishes)
    await asyncio.wait([_begin(session, turn, partial(chat.regenerate, message_id=message_id))])


def prompt_of(session: Session, chat: Conversation, reply_id: str, model: Model) -> list[Json]:
    """The messages that a reply was written after."""
    rewrites = (feature.rewrite_of(chat[reply_id]) for feature in features(session))
    return chat.prompt_for(reply_id, model, rewrite=next(filter(None, rewrites), None))


async def occupy(session: Session, work: Coroutine[Any, Any, object]) -> None:
    """Await work other than a reply, with Send held back and Stop able to end it."""
    with closing(work):
        require_idle(session)
        session.task = asyncio.current_task()
        try:
            session.page.draw_now()
            await work
        finally:
            session.task = None
            session.page.refresh()


def stop(session: Session) -> None:
    for task in {session.task, session.loading and session.loading.task}:
        if task:
            task.cancel()
    session.page.focus("message")


async def prepare_renderers(session: Session, text: str) -> None:
    if await markdown.prepare(text):
        view.redraw_all(session)


def _begin(session: Session, turn: Turn, generate: Generate) -> asyncio.Task[None]:
    def end(_task: object) -> None:
        session.turn = session.task = None
        session.page.refresh()

    require_idle(session)
    models.confirm_choice(session)
    chats.begin(session)
    session.failures.pop(turn.conversation.id, None)
    view.open_at(session, None)
    # A task of its own, which Stop cannot keep from storing the user's message.
    saving = session.page.spawn(chats.save(session))
    session.turn = turn
    session.task = task = session.page.spawn(_run(session, turn, generate, saving))
    task.add_done_callback(end)
    return task


async def _run(
    session: Session, turn: Turn, generate: Generate, saving: asyncio.Task[None]
) -> None:
    chat = turn.conversation
    leaf = chat.leaf
    try:
        await asyncio.shield(saving)
        model = await models.for_chat(session, chat)
        if not chat.settings.get("model"):  # It was sent before the choices were known.
            chat.settings["model"] = session.source
        session.page.draw_now()  # Stop must be on screen before the user's code can hold Python.
        for feature in features(session):
            await feature.before_turn(session, turn)
        await _converse(session, turn, model, generate, leaf)
    except KeyboardInterrupt:
        pass  # Stop, arriving in the user's own code.
    except Exception as error:
        session.failures[chat.id] = failure = explain(error)
        if turn.message and turn.message.id in chat and turn.message.status == "error":
            chat.annotate(turn.message.id, error=failure)  # It is shown again after a reload.
        for feature in features(session):
            feature.after_failure(session, error)
    finally:
        await asyncio.shield(_finish(session, turn))


async def _finish(session: Session, turn: Turn) -> None:
    models.show_notices(session)  # An engine may have fallen back to the CPU on the way.
    await chats.save(session, turn.conversation)
    if turn.message and turn.message.text:
        session.page.command("announce", text=turn.message.text)
        await prepare_renderers(session, turn.message.text)


async def _converse(
    session: Session, turn: Turn, model: Model, generate: Generate, leaf: str | None
) -> None:
    """`leaf` is the end of the branch that the next reply is written on."""
    chat, first = turn.conversation, True

    async def write(request: Json) -> Sequence[Json]:
        nonlocal first, leaf
        reply = _plan(session, turn, model, request, first=first)
        if not first:
            _wait_at(session, turn, leaf, "")
        await _stream(session, reply, generate if first else chat.reply, leaf)
        first, message = False, reply.message
        leaf = message.id if message else leaf
        return message.tool_calls if message and message.status == "complete" else ()

    def on_call(call: Json) -> None:
        _wait_at(session, turn, leaf, f"Running {call['function']['name']}…")

    def on_result(result: Json) -> None:
        nonlocal leaf
        fields = {name: result[name] for name in ("tool_call_id", "name")}
        leaf = chat.add("tool", result["content"], parent=leaf, **fields).id

    if not turn.toolboxes:
        await write({})
        return
    from llamatab.tools import Toolbox, ToolLoopError

    try:
        await Toolbox.merge(turn.toolboxes).loop(write, on_call=on_call, on_result=on_result)
    except ToolLoopError as error:
        raise LlamatabError(
            f"The model called tools {error.rounds} times in a row without answering. "
            "Try again to let it go on, or switch the tools off."
        ) from None


def _plan(session: Session, turn: Turn, model: Model, request: Json, *, first: bool) -> Reply:
    wanted = records.table(turn.conversation.settings, "options")
    if "tools" in request:
        request = request | {"tools": [*wanted.get("tools", []), *request["tools"]]}
    options, left_out = llamatab.options.applicable(wanted, model=model)
    reply = Reply(turn, model, options | request, first=first)
    reply.continues = turn.message if first else None
    if left_out := [*left_out, *models.left_out(session)]:
        reply.meta["left_out"] = left_out
    return reply


def _wait_at(session: Session, turn: Turn, leaf: str | None, activity: str) -> None:
    turn.parent, turn.message, turn.progress, turn.activity = leaf, None, None, activity
    session.page.draw_now()


async def _stream(session: Session, reply: Reply, generate: Generate, leaf: str | None) -> None:
    turn, chat = reply.turn, reply.conversation

    def on_update(message: Message) -> None:
        if reply.message is None:
            session.page.refresh()  # The mark where trimming begins may have moved.
        first_words = reply.message and reply.message.empty and not message.empty
        reply.message = turn.message = message
        turn.heard_at = time.monotonic()
        if first_words:
            live.draw(session)
        else:
            live.draw_soon(session)

    def on_progress(progress: Progress) -> None:
        turn.progress, turn.heard_at = progress, time.monotonic()
        live.draw_soon(session)

    for feature in features(session):
        await feature.before_reply(session, reply)
    options = {"max_chunk_delay": live.chunk_delay(session), **reply.options}
    options["rewrite"] = turn.rewrite
    chat.leaf = leaf  # Another tab may have added to the branch meanwhile.
    texts = generate(reply.model, on_update=on_update, on_progress=on_progress, **options)
    try:
        async with aclosing(texts):
            async for _ in texts:
                pass
    finally:
        if reply.message and reply.message.id in chat:
            for feature in features(session):
                feature.after_reply(session, reply)
            if reply.meta:
                chat.annotate(reply.message.id, **reply.meta)
