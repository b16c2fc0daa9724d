"""One reply in progress: what the hooks report, and what the server's chunks mean."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...progress import Progress
from ..protocol import Delta, Finish, Hook, Json, Request

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_IMPOSSIBLE = -9999.0  # OpenAI's logprob for a token of no probability; JSON has no infinity


class Reply:
    """Outlives an attempt, so that a reply that began on the GPU can go on on the CPU.

    The request's prefix is appended to the prompt. Tokens of an earlier attempt are forced one by
    one instead, so that the grammar and the chat parser see them again.
    """

    def __init__(self, request: Request, hook: Hook | None, scores: NDArray[np.float32] | None):
        self._prefix = list(request.prefix)
        self._alternatives = request.options.get("top_logprobs", 0)
        self._has_budget = "reasoning_budget" in request.options
        self._hook = hook
        self.scores = scores
        self._begun = False
        self._tokens: list[int] = []
        self._delivered = 0
        self.error: BaseException | None = None
        """What the hook raised. It cannot be raised where it happens, inside a JS callback."""

    def plan(self, *, one_call: bool) -> Json:
        """Begin an attempt, and return the hooks' orders. `one_call` allows only one tool call."""
        self._one_call = one_call
        self._position = self._prompt_length = self._cached = self._steps = 0
        return {
            "append": self._prefix,
            "force": self._tokens,
            "steer": self._hook is not None,
            "masked": self._has_budget,
        }

    def listen(self, event: str, value: Any) -> None:
        if self.error:
            return
        try:
            if event == "token":
                self._accept(value)
            elif event == "cached":
                self._cached = value
            elif event == "prompt":
                self._prompt_length = value.length
                if self._hook and not self._begun:
                    self._begun = True
                    self._hook.begin(value.tokens.to_py().tolist())
        except BaseException as error:
            self.error = error

    def edit(self) -> bool:
        """Run the hook on `scores`, which the engine has filled. False if they are unfit to use."""
        if self.error or not self._hook or self.scores is None:
            return False
        try:
            self._hook.apply(self.scores)
        except BaseException as error:
            self.error = error
        return self.error is None

    def warm_up(self) -> None:
        try:
            if self._hook:
                self._hook.warm_up()
        except BaseException as error:  # Stop
            self.error = error

    def _accept(self, token: int) -> None:
        self._position += 1
        if self._position > len(self._tokens):
            self._tokens.append(token)
            if self._hook:
                self._hook.accept(token)

    def events(self, result: Any, batch: int) -> Iterator[Progress | Delta | Finish]:
        """Translate one step's result."""
        if not self._position:
            self._steps += 1
            done = min(self._cached + self._steps * batch, self._prompt_length)
            yield Progress("prefill", done, self._prompt_length)
        chunks = result if isinstance(result, list) else [result] if result else []
        if not chunks:
            return
        choices = [choice for chunk in chunks for choice in chunk["choices"]]
        timings = chunks[-1]["timings"]
        reached = timings["predicted_n"]
        reason = next((c["finish_reason"] for c in choices if c.get("finish_reason")), None)
        delta = _delta(choices, self._tokens[self._delivered : reached], self._alternatives)
        if self._one_call and any(call["index"] for call in delta.tool_calls):
            # The server's grammar lets the model begin a second call regardless.
            first = tuple(call for call in delta.tool_calls if not call["index"])
            delta, reason = replace(delta, tool_calls=first), "tool_calls"
        # Text that was held back is released at the end, with no token of its own.
        if reached > self._delivered or (reason and delta != Delta(tokens=[])):
            self._delivered = reached
            yield delta
        if reason:
            prompt = timings["cache_n"] + timings["prompt_n"] - len(self._prefix)
            yield Finish(
                reason=reason,
                prompt_tokens=prompt,
                cached_tokens=min(timings["cache_n"], prompt),
                completion_tokens=timings["predicted_n"],
                prompt_ms=timings["prompt_ms"],
                completion_ms=timings["predicted_ms"],
                drafted_tokens=timings.get("draft_n", 0),
                accepted_drafts=timings.get("draft_n_accepted", 0),
            )


def _delta(choices: list[Json], tokens: list[int], alternatives: int) -> Delta:
    parts = [choice.get("delta") or {"content": choice.get("text")} for choice in choices]
    logprobs = [e for choice in choices for e in (choice.get("logprobs") or {}).get("content", ())]
    calls = [call for part in parts for call in part.get("tool_calls", ())]
    return Delta(
        content="".join(part.get("content") or "" for part in parts),
        reasoning="".join(part.get("reasoning_content") or "" for part in parts),
        tool_calls=tuple(calls),
        logprobs=tuple(openai_logprob(entry, alternatives) for entry in logprobs),
        tokens=tokens,
    )


def openai_logprob(entry: Json, alternatives: int | None) -> Json:
    """An entry in OpenAI's shape. After sampling, the server gives plain probabilities."""
    value = math.log(entry["prob"]) if entry.get("prob") else entry.get("logprob")
    shaped = {name: entry[name] for name in ("id", "token", "bytes")}
    shaped["logprob"] = _IMPOSSIBLE if value is None else max(value, _IMPOSSIBLE)
    if alternatives is not None:
        others = entry.get("top_logprobs") or entry.get("top_probs") or []
        shaped["top_logprobs"] = [openai_logprob(other, None) for other in others[:alternatives]]
    return shaped
