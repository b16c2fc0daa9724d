"""Turns an engine's events into OpenAI's chunks, and shapes whole replies."""

from __future__ import annotations

import binascii
import os
import time
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .engines.protocol import Delta, Finish, Json
from .stats import Stats


class Chunker:
    """Shapes the chunks of one request, whose choices come one after another."""

    def __init__(self, model: str, *, chat: bool, choices: int) -> None:
        self._chat = chat
        self._choices = choices
        self._stats = Stats()
        self._begun = False
        self._offset = 0
        self._head = {
            "id": f"{'chatcmpl' if chat else 'cmpl'}-{os.urandom(12).hex()}",
            "object": "chat.completion.chunk" if chat else "text_completion",
            "created": int(time.time()),
            "model": model,
        }

    def delta(self, delta: Delta) -> Json | None:
        """None for a delta with nothing to show."""
        if not (delta.content or delta.reasoning or delta.tool_calls or delta.logprobs):
            return None
        return self._chunk(delta, None)

    def finish(self, finish: Finish) -> Json:
        chunk = self._chunk(Delta(), finish.reason)
        self._stats += Stats.from_finish(finish)
        self._begun, self._offset = False, 0
        if self._stats.replies == self._choices:
            chunk |= {"usage": self._stats.usage, "timings": self._stats.timings}
        return chunk

    def _chunk(self, delta: Delta, reason: str | None) -> Json:
        choice: Json = {"index": self._stats.replies, "finish_reason": reason, "logprobs": None}
        choice |= self._chat_fields(delta) if self._chat else self._text_fields(delta)
        return {**self._head, "choices": [choice]}

    def _chat_fields(self, delta: Delta) -> Json:
        parts = {
            "role": None if self._begun else "assistant",
            "content": delta.content,
            "reasoning_content": delta.reasoning,
            "tool_calls": list(delta.tool_calls),
        }
        self._begun = True
        return {
            "delta": {name: part for name, part in parts.items() if part},
            "logprobs": {"content": list(delta.logprobs)} if delta.logprobs else None,
        }

    def _text_fields(self, delta: Delta) -> Json:
        # Text can be held back for a stop string, and its tokens' entries are not.
        offsets = []
        for entry in delta.logprobs:
            offsets.append(self._offset)
            self._offset += len(entry["token"])
        logprobs = {
            "tokens": [entry["token"] for entry in delta.logprobs],
            "token_logprobs": [entry["logprob"] for entry in delta.logprobs],
            "top_logprobs": [_by_token(entry["top_logprobs"]) for entry in delta.logprobs],
            "text_offset": offsets,
        }
        return {"text": delta.content, "logprobs": logprobs if delta.logprobs else None}


def _by_token(candidates: Sequence[Json] | None) -> dict[str, float] | None:
    if candidates is None:  # a prompt's first token
        return None
    # Parts of characters share one text; the likeliest keeps it.
    by_token: dict[str, float] = {}
    for candidate in candidates:
        by_token.setdefault(candidate["token"], candidate["logprob"])
    return by_token


def join_chunks(chunks: Sequence[Mapping[str, Any]]) -> Json:
    """The whole reply that these chunks spell out."""
    by_index: dict[int, list[Json]] = {}
    for chunk in chunks:
        for choice in chunk["choices"]:
            by_index.setdefault(choice["index"], []).append(choice)
    reply = {**chunks[-1], "choices": [_join_choice(parts) for parts in by_index.values()]}
    reply["object"] = reply["object"].removesuffix(".chunk")
    return reply


def _join_choice(parts: list[Json]) -> Json:
    logprobs: dict[str, list[Any]] = {}
    for part in parts:
        for name, values in (part["logprobs"] or {}).items():
            logprobs.setdefault(name, []).extend(values)
    last = parts[-1]
    choice = {
        "index": last["index"],
        "finish_reason": last["finish_reason"],
        "logprobs": logprobs or None,
    }
    if "delta" in last:
        return choice | {"message": join_deltas(part["delta"] for part in parts)}
    return choice | {"text": "".join(part["text"] for part in parts)}


def join_deltas(deltas: Iterable[Mapping[str, Any]]) -> Json:
    """The assistant's message that a chat stream's deltas spell out."""
    content, reasoning = "", ""
    calls: dict[int, Json] = {}
    for delta in deltas:
        content += delta.get("content") or ""
        reasoning += delta.get("reasoning_content") or ""
        for fragment in delta.get("tool_calls") or ():
            blank = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
            call = calls.setdefault(fragment["index"], blank)
            call["id"] = fragment.get("id") or call["id"]
            if extra := fragment.get("extra_content"):  # Gemini's signature, which it wants back
                call["extra_content"] = extra
            for name in ("name", "arguments"):
                call["function"][name] += (fragment.get("function") or {}).get(name) or ""
    message: Json = {"role": "assistant", "content": content if content or not calls else None}
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = list(calls.values())
    return message


def embedding_reply(model: str, found: Sequence[tuple[list[Any], int]], *, base64: bool) -> Json:
    """`found` has each text's vector, and the number of its tokens."""
    encode = _to_base64 if base64 else list
    data = [
        {"object": "embedding", "index": index, "embedding": encode(vector)}
        for index, (vector, _) in enumerate(found)
    ]
    return {"object": "list", "model": model, "data": data, "usage": _input_usage(found)}


def rerank_reply(model: str, found: Sequence[tuple[float, int]], top_n: int | None) -> Json:
    """`found` has each document's score, and the number of its tokens."""
    order = sorted(range(len(found)), key=lambda index: -found[index][0])[:top_n]
    results = [{"index": index, "relevance_score": found[index][0]} for index in order]
    return {"object": "list", "model": model, "results": results, "usage": _input_usage(found)}


def _to_base64(vector: list[Any]) -> str:
    flat = [value for row in vector for value in row] if isinstance(vector[0], list) else vector
    return binascii.b2a_base64(array("f", flat), newline=False).decode()


def _input_usage(found: Sequence[tuple[object, int]]) -> Json:
    tokens = sum(count for _, count in found)
    return {"prompt_tokens": tokens, "total_tokens": tokens}
