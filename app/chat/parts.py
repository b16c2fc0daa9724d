"""The parts of a message beside its text: reasoning, tool calls, their results, and files."""

from collections.abc import Sequence
from typing import Any

from llamatab.conversation import Attachment, Message

from ..ui.html import Child, Html, h

MOST_SHOWN = 6
_PREVIEW_CHARACTERS = 20_000


def _fold(summary: Child, content: Child, kind: str = "") -> Html:
    return h.details(h.summary(summary), content, class_=["fold", kind])


def _excerpt(text: str) -> str:
    hidden = len(text) - _PREVIEW_CHARACTERS
    return f"{text[:_PREVIEW_CHARACTERS]}\n… and {hidden:,} more characters" if hidden > 0 else text


def verbatim(text: str) -> Html:
    return h.div(text, class_="verbatim", dir="auto")


def reasoning(text: str, *, growing: bool = False) -> Html:
    return _fold("Thinking…" if growing else "Reasoning", verbatim(text.strip()), "reasoning")


def tool_call(call: dict[str, Any]) -> Html:
    function = call.get("function", {})
    arguments = h.pre(function.get("arguments") or "{}", class_="output")
    return _fold(["Tool call: ", h.code(function.get("name"))], arguments)


def tool_result(message: Message) -> Html:
    summary = ["Tool result", message.name and [": ", h.code(message.name)]]
    return _fold(summary, h.pre(_excerpt(message.text), class_="output", dir="auto"))


def system_prompt(message: Message) -> Html:
    return _fold("System prompt", verbatim(message.text))


def attachments(files: Sequence[Attachment]) -> Child:
    """A folder's worth of documents are only named."""
    if len(documents := [file for file in files if file.kind == "text"]) <= MOST_SHOWN:
        return [attachment(file) for file in files]
    names = verbatim("\n".join(file.name for file in documents))
    media = [attachment(file) for file in files if file.kind != "text"]
    return [_fold(f"{len(documents):,} files", names), media]


def attachment(file: Attachment) -> Html:
    name = file.name or f"Attached {file.kind}"
    if file.kind == "image":
        return h.img(src=file.data_url, alt=name)
    if file.kind == "audio":
        return h.audio(src=file.data_url, controls=True, aria_label=name)
    return _fold(
        name, h.pre(_excerpt(file.data).replace("\f", "\n\n"), class_="output", dir="auto")
    )
