"""One finished message with the row of controls under it, and what those controls do."""

from typing import NamedTuple

from llamatab.conversation import Message, Stats

from . import chat, conversations, parts, thread, ui
from .lab import slots
from .state import state
from .ui import markdown
from .ui.actions import Event, call
from .ui.html import Child, Html, h, join
from .ui.widgets import badge, button, icon_button

_SPEAKERS = {"user": "You", "assistant": "Reply", "tool": "Tool result", "system": "System prompt"}
_DEVICES = {"cpu": "CPU", "webgpu": "WebGPU", "remote": "server"}
_ENDINGS = {
    "stopped": "Stopped",
    "length": "Cut off",
    "error": "Failed",
    "refused": "Too long for the model",
}


class Standing(NamedTuple):
    """All that a message's markup depends on, besides the message."""

    versions: tuple[str, ...]
    last: bool
    editing: bool
    found: bool


def body(message: Message) -> Html:
    if message.role == "tool":
        return parts.tool_result(message)
    if message.role == "system":
        return parts.system_prompt(message)
    files = map(parts.attachment, message.attachments)
    if message.role == "user":
        return join(files, message.text and parts.verbatim(message.text))
    text = slots.message_body(message) or (
        message.text and h.div(markdown.markdown(message.text), class_="markdown")
    )
    calls = map(parts.tool_call, message.tool_calls)
    return join(message.reasoning and parts.reasoning(message.reasoning), files, text, calls)


def view(message: Message, content: Html, standing: Standing) -> Html:
    """`content` is the message's `body`, which is costly and so is kept by the caller."""
    return h.div(
        h.article(
            _editor(message) if standing.editing else content,
            data_role=message.role,
            aria_label=_SPEAKERS[message.role],
            aria_busy=False,
        ),
        not standing.editing and message.role in ("user", "assistant") and _foot(message, standing),
        id=thread.element_id(message.id),
        class_=["turn", message.role, standing.found and "found"],
    )


def _foot(message: Message, standing: Standing) -> Html:
    reply = message.role == "assistant"
    ending = _ENDINGS.get(message.status)
    can_continue = reply and standing.last and ending and message.text
    return h.div(
        ending and badge(ending, "warn"),
        can_continue and button("Continue", _resume, kind="quiet", symbol="play"),
        _versions(message, standing.versions),
        icon_button("copy", "Copy", call(_copy, message.id)),
        icon_button("edit", "Edit", call(_edit, message.id), id=f"edit-{message.id}"),
        reply and icon_button("refresh", "Regenerate", call(_regenerate, message.id)),
        reply and slots.message_buttons(message),
        reply and _facts(message),
        class_="turn-foot",
    )


def _versions(message: Message, versions: tuple[str, ...]) -> Child:
    if len(versions) < 2:
        return None
    place = versions.index(message.id)

    def step(symbol: str, label: str, to: int) -> Html:
        exists = 0 <= to < len(versions)
        action = call(_select, versions[to], symbol) if exists else None
        # Not `disabled`, which would drop the focus at either end.
        return icon_button(
            symbol, label, action, id=f"{symbol}-{message.id}", aria_disabled=not exists
        )

    return h.span(
        step("left", "Previous version", place - 1),
        f"{place + 1} / {len(versions)}",
        step("right", "Next version", place + 1),
        class_="branches",
    )


def _facts(message: Message) -> Child:
    stats = Stats.of([message])
    device = str(message.meta.get("device", ""))
    facts = [
        str(message.meta.get("model", "")),
        _DEVICES.get(device, device),
        stats.decode_tokens and f"{stats.decode_tokens:,} token{'s' * (stats.decode_tokens > 1)}",
        stats.decode_per_second and f"{stats.decode_per_second:.1f} tokens/s",
    ]
    text = " · ".join(fact for fact in facts if fact)
    return text and h.span(text, class_="reply-facts", title=str(stats) if stats.replies else None)


def _editor(message: Message) -> Html:
    return h.form(
        h.textarea(
            message.text,
            id="editor",
            name="text",
            rows=3,
            dir="auto",
            aria_label="Edit text",
            data_enter_submits=message.role == "user",
        ),
        h.div(
            button("Save and reply" if message.role == "user" else "Save", kind="primary"),
            button("Cancel", call(_cancel_edit, message.id)),
            h.span("The earlier version is kept.", class_="hint"),
            class_="row",
        ),
        class_="stack",
        on_submit=call(_save_edit, message.id),
        on_keydown=call(_cancel_edit, message.id),
        data_keys="Escape",
    )


def _copy(_event: Event, message_id: str) -> None:
    ui.copy(state.conversation[message_id].text)


def _edit(_event: Event, message_id: str) -> None:
    thread.edit(message_id)
    ui.focus("editor")


def _cancel_edit(_event: Event, message_id: str) -> None:
    thread.edit(None)
    ui.focus(f"edit-{message_id}")


async def _save_edit(event: Event, message_id: str) -> None:
    chat.require_idle()
    old, text = state.conversation[message_id], event.form["text"]
    if not text.strip() and not old.attachments:
        ui.toast("The text is empty. Write something, or cancel.", tone="warn")
        return
    await markdown.prepare(text if old.role == "assistant" else "")
    state.conversation.branch(message_id, text)
    thread.edit(None)
    ui.focus("message")
    if old.role == "user":
        chat.answer()
    else:
        await conversations.save()


async def _regenerate(_event: Event, message_id: str) -> None:
    ui.focus("message")
    await chat.regenerate(message_id)


def _resume(_event: Event) -> None:
    chat.resume()
    ui.focus("message")


async def _select(_event: Event, message_id: str, symbol: str) -> None:
    chat.require_idle()
    state.conversation.select(message_id)
    state.failures.pop(state.conversation.id, None)
    ui.focus(f"{symbol}-{message_id}")
    await conversations.save()
