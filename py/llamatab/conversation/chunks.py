"""Growing a reply from the chunks of a stream."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from ..replies import join_deltas
from ..stats import Stats
from .message import Json, Message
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
        is_cut = choice["finish_reason"] in ("length", "content_filter")
        fields["status"] = "length" if is_cut else "complete"
    if usage := chunk.get("usage"):
        fields["meta"] = {
            **reply.meta,
            "usage": usage,
            "timings": _continued(reply.meta.get("timings"), chunk.get("timings", {})),
            "context": asdict(replace(window, tokens=usage["total_tokens"] or window.tokens)),
        }
    return fields


def _continued(before: object, after: Json) -> Json:
    """The timings of a reply that was written in two parts."""
    if not isinstance(before, dict):
        return after
    return (Stats.from_timings(before) + Stats.from_timings(after)).timings


def _extend_calls(calls: Sequence[Json], fragments: Sequence[Json]) -> tuple[Json, ...]:
    so_far = [{**call, "index": index} for index, call in enumerate(calls)]
    return tuple(join_deltas([{"tool_calls": [*so_far, *fragments]}])["tool_calls"])
