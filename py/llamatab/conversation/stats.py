"""What replies cost."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..stats import per_second
from .message import Json, Message


@dataclass(frozen=True, kw_only=True)
class Stats:
    """Prefill and decode figures, summed over some replies. `str()` puts them in words."""

    replies: int = 0
    prefill_tokens: int = 0
    cached_tokens: int = 0
    """Prompt tokens that were already in the KV cache."""
    prefill_ms: float = 0.0
    decode_tokens: int = 0
    decode_ms: float = 0.0
    untimed_tokens: int = 0
    """How many of `decode_tokens` came from a prompt's pass, and so took none of `decode_ms`."""

    @classmethod
    def of(cls, messages: Iterable[Message]) -> "Stats":
        timed = [t for m in messages if isinstance(t := m.meta.get("timings"), dict)]
        return cls(
            replies=len(timed),
            prefill_tokens=int(_total(timed, "prompt_n")),
            cached_tokens=int(_total(timed, "cache_n")),
            prefill_ms=_total(timed, "prompt_ms"),
            decode_tokens=int(_total(timed, "predicted_n")),
            decode_ms=_total(timed, "predicted_ms"),
            untimed_tokens=sum(map(_untimed, timed)),
        )

    @property
    def prefill_per_second(self) -> float:
        return per_second(self.prefill_tokens, self.prefill_ms)

    @property
    def decode_per_second(self) -> float:
        return per_second(self.decode_tokens - self.untimed_tokens, self.decode_ms)

    def __str__(self) -> str:
        return (
            f"prefill: {self.prefill_tokens:,} tokens at {self.prefill_per_second:.1f} tokens/s "
            f"({self.cached_tokens:,} reused), "
            f"decode: {self.decode_tokens:,} tokens at {self.decode_per_second:.1f} tokens/s"
        )


def continued(before: object, after: Json) -> Json:
    """The timings of a reply that was written in two parts."""
    if not isinstance(before, dict):
        return after
    keys = ("prompt_n", "cache_n", "prompt_ms", "predicted_n", "predicted_ms")
    summed = {key: _total([before, after], key) for key in keys}
    decoded = summed["predicted_n"] - _untimed(before) - _untimed(after)
    summed["prompt_per_second"] = per_second(summed["prompt_n"], summed["prompt_ms"])
    summed["predicted_per_second"] = per_second(decoded, summed["predicted_ms"])
    return {**after, **summed}


def _untimed(timings: Json) -> int:
    """The tokens that a reply's own speed leaves out. Other programs' timings may leave none."""
    count, ms, speed = (_total([timings], f"predicted_{key}") for key in ("n", "ms", "per_second"))
    return max(round(count - speed * ms / 1000), 0) if speed else 0


def _total(timings: Iterable[Json], key: str) -> float:
    """Imported timings can hold anything."""
    values = (entry.get(key) for entry in timings)
    return sum(value for value in values if isinstance(value, int | float) and 0 <= value < 1e15)
