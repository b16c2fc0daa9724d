"""How much a model has read and written, and how fast."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .engines.protocol import Finish, Json


def per_second(tokens: float, ms: float) -> float:
    return 1000 * tokens / ms if ms else 0.0


def timings(finishes: Iterable[Finish]) -> Json:
    """The sums over some replies, under llama-server's names."""
    finishes = list(finishes)
    cached = sum(finish.cached_tokens for finish in finishes)
    read = sum(finish.prompt_tokens for finish in finishes) - cached
    written = sum(finish.completion_tokens for finish in finishes)
    # A reply's first token comes from the prompt's pass, so it takes no decoding time.
    decoded = sum(max(finish.completion_tokens - 1, 0) for finish in finishes)
    prompt_ms = sum(finish.prompt_ms for finish in finishes)
    predicted_ms = sum(finish.completion_ms for finish in finishes)
    result = {
        "cache_n": cached,
        "prompt_n": read,
        "prompt_ms": prompt_ms,
        "prompt_per_second": per_second(read, prompt_ms),
        "predicted_n": written,
        "predicted_ms": predicted_ms,
        "predicted_per_second": per_second(decoded, predicted_ms),
    }
    if drafted := sum(finish.drafted_tokens for finish in finishes):
        result["draft_n"] = drafted
        result["draft_n_accepted"] = sum(finish.accepted_drafts for finish in finishes)
    return result


def usage(finishes: Iterable[Finish]) -> Json:
    counts = timings(finishes)
    prompt = counts["prompt_n"] + counts["cache_n"]
    return {
        "prompt_tokens": prompt,
        "completion_tokens": counts["predicted_n"],
        "total_tokens": prompt + counts["predicted_n"],
        "prompt_tokens_details": {"cached_tokens": counts["cache_n"]},
    }


class Stats(dict[str, Any]):
    """A snapshot: `timings` summed since loading, plus `replies` and `last`. Prints as a line."""

    def __init__(self, finishes: list[Finish]) -> None:
        super().__init__(timings(finishes), replies=len(finishes), last=timings(finishes[-1:]))

    def __str__(self) -> str:
        return (
            f"prefill: {self['prompt_n']:,} tokens at {self['prompt_per_second']:.1f}/s "
            f"({self['cache_n']:,} more from the cache); "
            f"decode: {self['predicted_n']:,} tokens at {self['predicted_per_second']:.1f}/s"
        )
