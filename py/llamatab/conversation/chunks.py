"""Growing a reply from the chunks of a stream."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from .message import Json, Message
from .stats import continued
from .window import Window


def apply_chunk(reply: Message, chunk: Json, window: Window) -> Json:
    """The fields of `reply` that an OpenAI chunk changes."""
    choice = chunk["choices"][0] if chunk["choices"] else {}
    delta = choice.get("delta", {})
    fields: Json = {}
    if delta.get("content"):
        fields["text"] = reply.text + delta["content"]
    if delta.get("reasoning_content"):
        fields["reasoning"] = reply.reasoning + delta["reasoning_content"]
    if delta.get("tool_calls"):
        fields["tool_calls"] = _extend_calls(reply.tool_calls, delta["tool_calls"])
    if choice.get("finish_reason"):
        fields["status"] = "length" if choice["finish_reason"] == "length" else "complete"
    if usage := chunk.get("usage"):
        fields["meta"] = {
            **reply.meta,
            "usage": usage,
            "timings": continued(reply.meta.get("timings"), chunk.get("timings", {})),
            "context": asdict(replace(window, tokens=usage["total_tokens"] or window.tokens)),
        }
    return fields


def _extend_calls(calls: Sequence[Json], fragments: Sequence[Json]) -> tuple[Json, ...]:
    by_index = dict(enumerate(calls))
    for fragment in fragments:
        index = fragment.get("index", 0)
        call = by_index.get(index, {"id": "", "function": {"name": "", "arguments": ""}})
        more = fragment.get("function") or {}
        by_index[index] = {
            "id": fragment.get("id") or call["id"],
            "type": "function",
            "function": {
                key: so_far + (more.get(key) or "") for key, so_far in call["function"].items()
            },
        }
    return tuple(by_index.values())
