"""A server's chunks, as an engine's events."""

from __future__ import annotations

import math
from time import perf_counter

from ..protocol import IMPOSSIBLE, Delta, Finish, FinishReason, Json
from .dialects import Dialect
from .fields import count, mapping, number

_REASONS: dict[str, FinishReason] = {
    "length": "length",
    "tool_calls": "tool_calls",
    "content_filter": "content_filter",
}


class Reply:
    """Reads a stream's chunks, and keeps what they say about the whole reply."""

    def __init__(self, dialect: Dialect, alternatives: int) -> None:
        self.reason: FinishReason | None = None
        self.reasoning_field: str | None = None
        """What this server calls a reply's thinking, once it has sent some."""
        self._dialect = dialect
        self._alternatives = alternatives
        self._call_ids: list[object] = []
        self._usage: Json = {}
        self._timings: Json = {}
        self._deltas = 0
        self._started = self._first_delta = perf_counter()

    def read(self, chunk: Json) -> Delta | None:
        self._usage = mapping(chunk, "usage") or self._usage
        self._timings = mapping(chunk, "timings") or self._timings
        choice = (chunk.get("choices") or [{}])[0]
        if reason := choice.get("finish_reason"):
            self.reason = _REASONS.get(reason, "stop")
        part = choice.get("delta") or {"content": choice.get("text")}
        logprobs = _logprobs(choice.get("logprobs") or {})
        if self._dialect == "llama-server":
            logprobs = tuple(_openai_logprob(entry, self._alternatives) for entry in logprobs)
        named = (name for name in ("reasoning_content", "reasoning") if part.get(name))
        self.reasoning_field = next(named, self.reasoning_field)
        delta = Delta(
            content="".join(part.get("content") or part.get("refusal") or ""),
            reasoning="".join(part.get(self.reasoning_field) or ""),
            tool_calls=tuple(map(self._numbered, part.get("tool_calls") or ())),
            logprobs=logprobs,
        )
        if delta == Delta():
            return None
        if not self._deltas:
            self._first_delta = perf_counter()
        self._deltas += 1
        return delta

    def _numbered(self, fragment: Json) -> Json:
        """Some servers give a tool call no index. There, a new id begins the next call."""
        if isinstance(fragment.get("index"), int):
            return fragment
        call_id = fragment.get("id")
        if not self._call_ids or (call_id and call_id not in self._call_ids):
            self._call_ids.append(call_id)
        index = self._call_ids.index(call_id) if call_id else len(self._call_ids) - 1
        return fragment | {"index": index}

    def finish(self, *, estimated_prompt: int) -> Finish:
        """The server's own figures where it gives them, and else what was seen from here."""
        usage, timings = self._usage, self._timings
        cached = mapping(usage, "prompt_tokens_details").get("cached_tokens")
        return Finish(
            reason=self.reason or "stop",
            prompt_tokens=count(usage.get("prompt_tokens")) or estimated_prompt,
            cached_tokens=count(cached or timings.get("cache_n")),
            completion_tokens=count(usage.get("completion_tokens")) or self._deltas,
            prompt_ms=number(timings.get("prompt_ms"))
            or (self._first_delta - self._started) * 1000,
            completion_ms=number(timings.get("predicted_ms"))
            or (perf_counter() - self._first_delta) * 1000,
            drafted_tokens=count(timings.get("draft_n")),
            accepted_drafts=count(timings.get("draft_n_accepted")),
        )


def _logprobs(given: Json) -> tuple[Json, ...]:
    """Chat's entries as they are, or the parallel lists of the older endpoint in that shape."""
    if "tokens" not in given:
        return tuple(given.get("content") or ())

    def entry(token: str, logprob: float) -> Json:
        return {"token": token, "logprob": logprob, "bytes": list(token.encode(errors="replace"))}

    tops = given.get("top_logprobs") or [None] * len(given["tokens"])
    return tuple(
        entry(token, logprob) | {"top_logprobs": [entry(*pair) for pair in (top or {}).items()]}
        for token, logprob, top in zip(given["tokens"], given["token_logprobs"], tops, strict=False)
    )


def _openai_logprob(entry: Json, alternatives: int | None) -> Json:
    """An entry in OpenAI's shape. After sampling, llama-server gives plain probabilities."""
    value = math.log(entry["prob"]) if entry.get("prob") else entry.get("logprob")
    shaped = {name: entry[name] for name in ("id", "token", "bytes")}
    shaped["logprob"] = IMPOSSIBLE if value is None else max(value, IMPOSSIBLE)
    if alternatives is not None:
        others = entry.get("top_logprobs") or entry.get("top_probs") or []
        shaped["top_logprobs"] = [_openai_logprob(other, None) for other in others[:alternatives]]
    return shaped
