"""Decides which part of a reply may be shown, when the reply can be rewound."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..engines.protocol import Delta
from ..vocab import Vocab

_FIELDS = ("content", "reasoning", "logprobs", "tokens")


class Outlet:
    """Takes the whole reply from its start after each rewind, and lets each part out once."""

    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self._waiting: deque[tuple[int, Delta]] = deque()  # with the tokens before each
        self._telling: list[Delta] = []
        self._passed = dict.fromkeys(_FIELDS, 0)  # lengths by field, in this telling
        self._shown = dict.fromkeys(_FIELDS, 0)  # and in any
        self.received = 0
        """How many tokens this telling of the reply has had."""

    @property
    def tokens_shown(self) -> int:
        return self._shown["tokens"]

    @property
    def is_verbatim(self) -> bool:
        """Whether the text so far is just the tokens' own, with nothing parsed out or trimmed."""
        written = self._vocab.decode([t for d in self._telling for t in d.tokens], special=False)
        told = "".join(delta.content for delta in self._telling)
        return written.startswith(told) and not any(delta.reasoning for delta in self._telling)

    def restart(self) -> None:
        self._waiting.clear()
        self._telling.clear()
        self._passed = dict.fromkeys(_FIELDS, 0)
        self.received = 0

    def add(self, delta: Delta) -> None:
        self._waiting.append((self.received, delta))
        self._telling.append(delta)
        self.received += len(delta.tokens)

    def release(self, limit: int, *, tool_calls: bool = True) -> Iterator[Delta]:
        """Yield what is new within the first `limit` tokens.

        A tool call gets a new id in each telling, so it has to wait while a rewind may come.
        """
        while self._waiting:
            start, delta = self._waiting[0]
            if start + len(delta.tokens) > limit or (delta.tool_calls and not tool_calls):
                return
            self._waiting.popleft()
            yield from self._unseen(delta)

    def release_last(self, limit: int) -> Iterator[Delta]:
        """Like `release`, and then the part of the next delta that lies within `limit`."""
        yield from self.release(limit)
        if self._waiting:
            start, delta = self._waiting[0]
            tokens = delta.tokens[: max(limit - start, 0)]
            text = self._vocab.decode(tokens, special=False)
            content = text if delta.content.startswith(text) else ""
            logprobs = delta.logprobs[: len(tokens)]
            yield from self._unseen(Delta(content=content, tokens=tokens, logprobs=logprobs))

    def _unseen(self, delta: Delta) -> Iterator[Delta]:
        fresh: dict[str, Any] = {}
        is_all_new = self._passed == self._shown
        for name in _FIELDS:
            value: Sequence[object] = getattr(delta, name)
            fresh[name] = value[max(self._shown[name] - self._passed[name], 0) :]
            self._passed[name] += len(value)
            self._shown[name] = max(self._shown[name], self._passed[name])
        if delta.tool_calls or any(fresh.values()):
            yield delta if is_all_new else replace(delta, **fresh)
