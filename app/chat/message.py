"""One finished message with the row of controls under it, and what those controls do."""

from llamatab.conversation import Message, Stats

from ..core import branches, chats, records
from ..core.feature import features
from ..core.session import Session
from ..ui import markdown
from ..ui.actions import call
from ..ui.html import Child, Html, h, join
from ..ui.widgets import badge, button, icon_button
from . import editing, parts, turns
from .view import Standing, element_id

_SPEAKERS = {"user": "You", "assistant": "Reply", "tool": "Tool result", "system": "System prompt"}
_DEVICES = {"cpu": "CPU", "webgpu": "WebGPU", "remote": "server"}
_ENDINGS = {
    "stopped": "Stopped",
    "length": "Cut off",
    "error": "Failed",
    "refused": "Left out: the model cannot take it",
}


def body(session: Session, message: Message) -> Html:
    if message.role == "tool":
        return parts.tool_result(message)
    if message.role == "system":
        return parts.system_prompt(message)
    files = parts.attachments(message.attachments)
    if message.role == "user":
        return join(files, message.text and parts.verbatim(message.text))
    offers = (feature.message_body(session, message) for feature in features(session))
    text = next(filter(None, offers), None) or (
        message.text and h.div(markdown.markdown(message.text), class_="markdown")
    )
    calls = map(parts.tool_call, message.tool_calls)
    return join(message.reasoning and parts.reasoning(message.reasoning), files, text, calls)


def frame(message: Message, content: Html, foot: Child = None, *, found: bool = False) -> Html:
    label = _SPEAKERS[message.role]
    return h.div(
        h.article(content, data_role=message.role, aria_label=label, aria_busy=False),
        foot,
        id=element_id(message.id),
        class_=["turn", message.role, found and "found"],
    )


def finished(session: Session, message: Message, content: Html, standing: Standing) -> Html:
    """`content` is the message's `body`, which is costly and so is kept by the caller."""
    foot = message.role in ("user", "assistant") and _foot(session, message, standing)
    under = [feature.under_reply(session, message) for feature in features(session)]
    return frame(
        message,
        content,
        [message.role == "assistant" and under, foot, _left_out(message)],
        found=standing.found,
    )


def _foot(session: Session, message: Message, standing: Standing) -> Html:
    reply = message.role == "assistant"
    in_full = reply and not session.in_box
    ending = _ENDINGS.get(message.status)
    return h.div(
        standing.unsaved and badge("Not saved", "error"),
        ending and badge(ending, "warn"),
        standing.can_continue and button("Continue", _resume, kind="quiet", symbol="play"),
        _versions(message, standing.versions),
        icon_button("copy", "Copy", call(_copy, message.id)),
        icon_button("edit", "Edit", call(editing.begin, message.id), id=f"edit-{message.id}"),
        reply and icon_button("refresh", "Regenerate", call(_regenerate, message.id)),
        in_full and [feature.message_buttons(session, message) for feature in features(session)],
        in_full and _facts(message),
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


def _left_out(message: Message) -> Child:
    labels = ", ".join(records.names(message.meta.get("left_out")))
    return labels and h.p(f"Left out, as they do not apply to this model: {labels}.", class_="hint")


def _copy(session: Session, message_id: str) -> None:
    session.page.command("copy", text=session.conversation[message_id].text)
    session.page.toast("Copied", seconds=2)


async def _regenerate(session: Session, message_id: str) -> None:
    session.page.focus("message")
    await turns.regenerate(session, message_id)


def _resume(session: Session) -> None:
    turns.resume(session)
    session.page.focus("message")


async def _select(session: Session, message_id: str, symbol: str) -> None:
    turns.require_idle(session)
    branches.select(session.conversation, message_id)
    session.failures.pop(session.conversation.id, None)
    session.page.focus(f"{symbol}-{message_id}")
    await chats.save(session)
