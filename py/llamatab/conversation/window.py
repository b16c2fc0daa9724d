"""Choosing the part of a branch that a model reads."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from ..errors import ContextOverflowError
from .message import Json, Message, as_parts

# Room kept for a reply that has no `max_tokens`: a quarter of the window, up to this.
_MOST_RESERVED = 2048
# With less room than this, a reply would be cut off before it said anything.
_LEAST_RESERVED = 8


@dataclass(frozen=True, kw_only=True)
class Window:
    """How full the context is."""

    tokens: int
    n_ctx: int
    start: str | None = None
    """The id of the oldest message that the model still reads, or None when it reads all."""


def prompt(system: str, path: Sequence[Message]) -> list[Json]:
    """OpenAI messages that a strict chat template accepts."""
    merged: list[Json] = [{"role": "system", "content": system}] if system else []
    answers_call = False
    for message, following in zip(path, [*path[1:], None], strict=False):
        if message.tool_calls and (following is None or following.role != "tool"):
            message = replace(message, tool_calls=())
        if message.role == "assistant" and not (message.text or message.tool_calls) and following:
            continue
        if message.role == "tool" and not answers_call:
            message = Message(role="user", text=f"Tool result:\n{message.text}")
        answers_call = message.role == "tool" or bool(message.tool_calls)
        entry = message.to_openai()
        if merged and merged[-1]["role"] == entry["role"] != "tool":
            entry["content"] = _join(merged.pop()["content"], entry["content"])
        merged.append(entry)
    return merged


def _join(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return "\n\n".join(filter(None, [first, second]))
    return as_parts(first) + as_parts(second)


def last_window(path: Sequence[Message]) -> Window | None:
    """The window as the branch's newest reply left it."""
    for message in reversed(path):
        match message.meta.get("context"):
            case {"tokens": int(tokens), "n_ctx": int(n_ctx), "start": str() | None as start}:
                if 0 <= tokens < 1e15 and n_ctx > 0:
                    return Window(tokens=tokens, n_ctx=n_ctx, start=start)
    return None


async def fit(
    system: str,
    path: Sequence[Message],
    count: Callable[[list[Json]], Awaitable[int]],
    *,
    n_ctx: int,
    max_tokens: int | None,
) -> tuple[list[Json], Window]:
    """The prompt for the next reply: the system prompt and the newest whole turns.

    The start stays where the last reply had it for as long as that fits, because moving it costs
    a whole prefill. When it must move, it frees half of the room.
    """
    if max_tokens is not None and max_tokens > 0:
        reserved = min(max_tokens, n_ctx // 2)
    else:
        reserved = min(n_ctx // 4, _MOST_RESERVED)
    starts = [0, *(i for i, message in enumerate(path) if i and message.role == "user")]
    previous = last_window(path)
    if previous and previous.n_ctx == n_ctx:
        ids = [path[start].id for start in starts]
        starts = starts[ids.index(previous.start) if previous.start in ids else 0 :]

    async def from_turn(turn: int) -> tuple[list[Json], Window]:
        start = starts[turn]
        standing = [message for message in path[:start] if message.role == "system"]
        messages = prompt(system, [*standing, *path[start:]])
        first = path[start].id if start else None
        return messages, Window(tokens=await count(messages), n_ctx=n_ctx, start=first)

    messages, window = await from_turn(0)
    if window.tokens <= n_ctx - reserved:
        return messages, window

    low, high = 1, len(starts) - 1
    messages, window = await from_turn(high)
    if window.tokens > n_ctx - _LEAST_RESERVED:
        raise ContextOverflowError(
            f"This message takes {window.tokens:,} tokens{' with the system prompt' * bool(system)}"
            f", and the context window holds {n_ctx:,}, the reply included. Shorten it, or load "
            "the model with a larger n_ctx."
        )
    target = (window.tokens + n_ctx - reserved) // 2
    while low < high:
        middle = (low + high) // 2
        longer = await from_turn(middle)
        if longer[1].tokens <= target:
            (messages, window), high = longer, middle
        else:
            low = middle + 1
    return messages, window
