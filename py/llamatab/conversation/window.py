"""Choosing the part of a branch that a model reads."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from ..errors import ContextOverflowError
from .message import Json, Message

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


def last_window(path: Sequence[Message]) -> Window | None:
    """The window as the branch's newest reply left it."""
    for message in reversed(path):
        match message.meta.get("context"):
            case {"tokens": int(tokens), "n_ctx": int(n_ctx), "start": str() | None as start}:
                if 0 <= tokens < 1e15 and n_ctx > 0:
                    return Window(tokens=tokens, n_ctx=n_ctx, start=start)
    return None


def from_start(path: Sequence[Message], start: str | None) -> list[Message]:
    """What a model reads of a branch when its window begins at this message."""
    first = next((index for index, message in enumerate(path) if message.id == start), 0)
    return [m for index, m in enumerate(path) if index >= first or m.role == "system"]


async def fit(
    path: Sequence[Message],
    build: Callable[[Sequence[Message]], list[Json]],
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
        first = path[starts[turn]].id if starts[turn] else None
        messages = build(from_start(path, first))
        return messages, Window(tokens=await count(messages), n_ctx=n_ctx, start=first)

    messages, window = await from_turn(0)
    if window.tokens <= n_ctx - reserved:
        return messages, window

    low, high = 1, len(starts) - 1
    messages, window = await from_turn(high)
    if window.tokens > n_ctx - _LEAST_RESERVED:
        system = " with the system prompt" if messages[0]["role"] == "system" else ""
        raise ContextOverflowError(
            f"This message takes {window.tokens:,} tokens{system}, and the context window holds "
            f"{n_ctx:,}, the reply included. Shorten it, or load the model with a larger n_ctx."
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
