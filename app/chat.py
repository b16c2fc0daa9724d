"""Running a turn: load the model, stream the reply, call tools, and go on until it is done."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing, closing
from functools import partial
from typing import TYPE_CHECKING, Any

from llamatab.errors import LlamatabError

from . import conversations, live, records, session, thread, ui
from .state import Turn, state
from .tools import scripts
from .ui import markdown

if TYPE_CHECKING:
    from llamatab import Model
    from llamatab.conversation import Conversation, Message
    from llamatab.progress import Progress

Generate = Callable[..., AsyncGenerator[str, None]]
"""One of `Conversation`'s generating methods, waiting for a model and request keywords."""

MAX_TOOL_ROUNDS = 8
_FOR_THE_WHOLE_TURN = ("seed", "without_processors")


class Reply:
    """What the slots see of one request."""

    def __init__(self, conversation: Conversation, model: Model, options: dict[str, Any]) -> None:
        self.conversation = conversation
        self.model = model
        self.options = options
        self.message: Message | None = None


def require_idle() -> None:
    if state.busy:
        raise LlamatabError("A reply is still being written. Wait for it, or press Stop.")


def answer() -> asyncio.Task[None]:
    """Reply to the chat on screen as it stands."""
    return _begin(state.conversation.leaf, state.conversation.reply, {})


def resume() -> asyncio.Task[None]:
    """Continue the last reply."""
    last = state.conversation.path[-1]
    return _begin(last.parent, state.conversation.resume, {}, message=last)


async def regenerate(message_id: str, **extra: Any) -> None:
    """Write another version of a reply. `extra` joins the request's options."""
    conversation = state.conversation
    generate = partial(conversation.regenerate, message_id=message_id)
    await asyncio.wait([_begin(conversation[message_id].parent, generate, extra)])


async def occupy(work: Coroutine[Any, Any, object]) -> None:
    """Await work other than a reply, with Send held back and Stop able to end it."""
    with closing(work):
        require_idle()
        state.task = asyncio.current_task()
        try:
            ui.refresh()
            ui.flush()
            await work
        finally:
            state.task = None
            ui.refresh()


def stop() -> None:
    for task in {state.task, state.loading and state.loading.task}:
        if task:
            task.cancel()


def _begin(
    parent: str | None, generate: Generate, extra: dict[str, Any], message: Message | None = None
) -> asyncio.Task[None]:
    require_idle()
    state.turn = turn = Turn(state.conversation, parent)
    turn.message = message
    state.failures.pop(turn.conversation.id, None)
    thread.open_at(None)
    state.task = task = ui.spawn(_run(turn, generate, extra))
    task.add_done_callback(_end)
    return task


def _end(_task: object) -> None:
    state.turn = state.task = None
    ui.refresh()


async def _run(turn: Turn, generate: Generate, extra: dict[str, Any]) -> None:
    conversation = turn.conversation
    try:
        await _save_if_possible(conversation)
        await _converse(turn, generate, extra)
    except KeyboardInterrupt:
        pass  # Stop, arriving in the user's own code.
    except Exception as error:
        state.failures[conversation.id] = ui.explain(error)
    finally:
        await asyncio.shield(_finish(turn))


async def _save_if_possible(conversation: Conversation) -> None:
    try:
        await conversations.save(conversation)
    except LlamatabError as error:
        ui.toast(str(error), tone="error")


async def _finish(turn: Turn) -> None:
    session.show_notices()  # An engine may have fallen back to the CPU on the way.
    await _save_if_possible(turn.conversation)
    if turn.message and turn.message.text:
        ui.announce(turn.message.text)
        if await markdown.prepare(turn.message.text):
            thread.redraw_all()


async def _converse(turn: Turn, generate: Generate, extra: dict[str, Any]) -> None:
    conversation = turn.conversation
    model = await session.ensure_model(conversation)
    conversation.settings["model"] = state.source
    ui.flush()  # Stop must be on screen before the user's code can hold the interpreter.
    toolboxes = await scripts.toolboxes(conversation)
    tools = [tool for box in dict.fromkeys(toolboxes.values()) for tool in box.definitions]
    for _ in range(MAX_TOOL_ROUNDS):
        options = {**records.table(conversation.settings, "options"), **extra}
        if tools:
            options["tools"] = [*options.get("tools", []), *tools]
        message = await _stream(turn, generate, Reply(conversation, model, options))
        if not (message and message.tool_calls and message.status == "complete" and tools):
            return
        for tool_call in message.tool_calls:
            name = tool_call["function"]["name"]
            _follow_leaf(turn, f"Running {name}…")
            # Any toolbox can tell the model that a function does not exist.
            result = await toolboxes.get(name, next(iter(toolboxes.values()))).call(tool_call)
            conversation.add("tool", result["content"], tool_call_id=tool_call["id"], name=name)
        _follow_leaf(turn, "")
        # Only the first request is steered: a forced tool call would otherwise never end.
        lasting = {name: extra[name] for name in _FOR_THE_WHOLE_TURN if name in extra}
        generate, extra = conversation.reply, {**lasting, "tool_choice": "auto"}
    raise LlamatabError(
        f"The model called tools {MAX_TOOL_ROUNDS} times in a row without answering. "
        "Try again to let it go on, or switch the tools off."
    )


def _follow_leaf(turn: Turn, activity: str) -> None:
    turn.parent, turn.message, turn.progress = turn.conversation.leaf, None, None
    turn.activity = activity
    ui.refresh()
    ui.flush()


async def _stream(turn: Turn, generate: Generate, reply: Reply) -> Message | None:
    from .lab import slots

    def on_update(message: Message) -> None:
        if reply.message is None:
            ui.refresh()  # The mark where trimming begins may have moved.
        first_words = reply.message and reply.message.empty and not message.empty
        reply.message = turn.message = message
        if first_words:
            live.draw()
        else:
            live.draw_soon()

    def on_progress(progress: Progress) -> None:
        turn.progress = progress
        live.draw_soon()

    await slots.before_reply(reply)
    options = {"max_chunk_delay": live.chunk_delay(), **reply.options}
    texts = generate(reply.model, on_update=on_update, on_progress=on_progress, **options)
    try:
        async with aclosing(texts):
            async for _ in texts:
                pass
    finally:
        if reply.message and reply.message.id in reply.conversation:
            slots.after_reply(reply)
    return reply.message
