"""The data that passes between the engines and their drivers in `llamatab.browser`."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

Listener = Callable[[str, Any], None]
Explain = Callable[[list[tuple[str, str]]], Exception | None]
"""Finds the cause of a failure in the engine's log, which is a list of levels and lines."""


class Posted(NamedTuple):
    """A request that llama.cpp's server has taken, or has refused at once."""

    id: int
    tokens: list[int]
    """The prompt's, without any media or prefix."""
    length: int
    """The prompt's, with them. 0 if the request failed before that was known."""
    unread: int
    """How many results wait already. At this stage, a result is an error."""


class Editor(NamedTuple):
    scores: object
    """A float32 array, which is filled with each token's logits."""
    edit: Callable[[], bool]
    """Changes `scores` in place, and says whether the engine should use them."""
    warm_up: Callable[[], None]
    """May be called just before `edit`, while the engine still computes."""


@dataclass(frozen=True)
class Features:
    memory64: bool
    jspi: bool
    isolated: bool
    cores: int


def disregard(call: asyncio.Future[Any]) -> None:
    """A done-callback for a call whose failure no longer matters."""
    if not call.cancelled():
        call.exception()


class WebLlmError(Exception):
    """Whatever web-llm threw, by the name of its class."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message.strip().rstrip(".")[:400] or name)
        self.name = name
