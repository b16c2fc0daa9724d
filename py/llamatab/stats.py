"""How much a model has read and written, and how fast."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from .engines.protocol import Finish

Json = dict[str, Any]


class Timed(Protocol):
    """A message. A reply keeps its timings in `meta`."""

    @property
    def meta(self) -> Json: ...


@dataclass(frozen=True, kw_only=True)
class Stats(dict[str, Any]):
    """Figures summed over some replies. `+` adds two, and `str()` puts them in words.

    It is also a dict, of its fields and of `timings`.
    """

    replies: int = 0
    prefill_tokens: int = 0
    cached_tokens: int = 0
    """Prompt tokens that were already in the KV cache."""
    prefill_ms: float = 0.0
    decode_tokens: int = 0
    decode_ms: float = 0.0
    untimed_tokens: int = 0
    """How many of `decode_tokens` came from a prompt's pass, and so took none of `decode_ms`."""
    drafted_tokens: int = 0
    accepted_drafts: int = 0
    last: Json | None = field(default=None, compare=False, repr=False)
    """The `timings` of the last reply alone."""

    def __post_init__(self) -> None:
        timings = self.timings
        self.update(vars(self) | timings, last=self.last or timings)

    @classmethod
    def of(cls, messages: Iterable[Timed]) -> Stats:
        timed = (t for message in messages if isinstance(t := message.meta.get("timings"), dict))
        return sum(map(cls.from_timings, timed), cls())

    @classmethod
    def from_finish(cls, finish: Finish) -> Stats:
        return cls(
            replies=1,
            prefill_tokens=finish.prompt_tokens - finish.cached_tokens,
            cached_tokens=finish.cached_tokens,
            prefill_ms=finish.prompt_ms,
            decode_tokens=finish.completion_tokens,
            decode_ms=finish.completion_ms,
            untimed_tokens=min(finish.completion_tokens, 1),
            drafted_tokens=finish.drafted_tokens,
            accepted_drafts=finish.accepted_drafts,
        )

    @classmethod
    def from_timings(cls, timings: Json) -> Stats:
        def figure(key: str) -> float:
            value = timings.get(key)  # Imported timings can hold anything.
            return value if isinstance(value, int | float) and 0 <= value < 1e15 else 0

        # Other programs time every token, so the stated speed tells how many were left out.
        timed = figure("predicted_per_second") * figure("predicted_ms") / 1000
        return cls(
            replies=1,
            prefill_tokens=int(figure("prompt_n")),
            cached_tokens=int(figure("cache_n")),
            prefill_ms=figure("prompt_ms"),
            decode_tokens=int(figure("predicted_n")),
            decode_ms=figure("predicted_ms"),
            untimed_tokens=max(round(figure("predicted_n") - timed), 0) if timed else 0,
            drafted_tokens=int(figure("draft_n")),
            accepted_drafts=int(figure("draft_n_accepted")),
        )

    @property
    def prefill_per_second(self) -> float:
        return _per_second(self.prefill_tokens, self.prefill_ms)

    @property
    def decode_per_second(self) -> float:
        return _per_second(self.decode_tokens - self.untimed_tokens, self.decode_ms)

    @property
    def timings(self) -> Json:
        """The figures under llama-server's names."""
        drafts = {"draft_n": self.drafted_tokens, "draft_n_accepted": self.accepted_drafts}
        return {
            "cache_n": self.cached_tokens,
            "prompt_n": self.prefill_tokens,
            "prompt_ms": self.prefill_ms,
            "prompt_per_second": self.prefill_per_second,
            "predicted_n": self.decode_tokens,
            "predicted_ms": self.decode_ms,
            "predicted_per_second": self.decode_per_second,
            **(drafts if self.drafted_tokens else {}),
        }

    @property
    def usage(self) -> Json:
        """The counts under OpenAI's names."""
        prompt = self.prefill_tokens + self.cached_tokens
        return {
            "prompt_tokens": prompt,
            "completion_tokens": self.decode_tokens,
            "total_tokens": prompt + self.decode_tokens,
            "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
        }

    def __add__(self, other: Stats) -> Stats:
        names = (each.name for each in fields(self) if each.compare)
        sums = {name: getattr(self, name) + getattr(other, name) for name in names}
        return Stats(**sums, last=other["last"])

    def __str__(self) -> str:
        return (
            f"prefill: {self.prefill_tokens:,} tokens at {self.prefill_per_second:.1f} tokens/s "
            f"({self.cached_tokens:,} reused), "
            f"decode: {self.decode_tokens:,} tokens at {self.decode_per_second:.1f} tokens/s"
        )


def _per_second(tokens: float, ms: float) -> float:
    return 1000 * tokens / ms if ms else 0.0
