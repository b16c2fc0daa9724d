"""One reply in progress: what the hooks report, and what the server's chunks mean."""

from __future__ import annotations

import codecs
import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...platform.engines import Posted
from ...progress import Progress
from ...vocab import Vocab
from ..protocol import IMPOSSIBLE, Delta, Finish, Hook, Json, Request

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_Decoder = codecs.getincrementaldecoder("utf-8")


class Reply:
    """Outlives an attempt, so that a reply that began on the GPU can go on on the CPU.

    The request's prefix is appended to the prompt. Tokens of an earlier attempt are forced one by
    one instead, so that the grammar and the chat parser see them again.
    """

    def __init__(self, request: Request, hook: Hook | None, vocab: Vocab) -> None:
        self._prefix = list(request.prefix)
        self._options = request.options
        self._is_chat = request.messages is not None
        self._hook = hook
        self._vocab = vocab
        self._shown = vocab.controls_in(request.options.get("stop", ()))
        self._begun = False
        self._tokens: list[int] = []
        self._logprobs: list[Json] = []
        self._decoder = _Decoder("replace")
        self._delivered = 0
        self.scores: NDArray[np.float32] | None = None
        """The array in which the engine offers logits to `edit`."""
        self.error: BaseException | None = None
        """What the hook raised. It cannot be raised where it happens, inside a JS callback."""

    @property
    def last_token(self) -> int:
        """In this attempt."""
        return self._tokens[self._position - 1]

    def plan(self, *, one_call: bool) -> Json:
        """Begin an attempt, and return the hooks' orders. `one_call` allows only one tool call."""
        self._one_call = one_call
        self._position = self._weighed = self._prompt_length = self._cached = self._steps = 0
        return {
            "append": self._prefix,
            "force": self._tokens,
            "masked": "reasoning_budget" in self._options,
            "logprobs": bool(self._options.get("logprobs")),
            "shown": sorted(self._shown),
        }

    def begin(self, posted: Posted) -> None:
        self._prompt_length = posted.length
        if self._hook and not self._begun:
            self._begun = True
            self._hook.begin(posted.tokens)

    def listen(self, event: str, value: Any) -> None:
        if self.error:
            return
        try:
            if event == "token":
                self._accept(value)
            elif event == "probabilities":
                self._weigh(json.loads(value))
            elif event == "cached":
                self._cached = value
        except BaseException as error:
            self.error = error

    async def edited(self, logits: NDArray[np.float32]) -> NDArray[np.float32] | None:
        """What the hook makes of the next token's logits, if it has a say."""
        if not self._hook or self._position < len(self._tokens):
            return None
        scores = logits.copy()
        await self._hook.apply_async(scores)
        return scores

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

    def _weigh(self, pairs: list[tuple[int, float]]) -> None:
        """Takes the sampled token with its probability, and then the likeliest with theirs."""
        self._weighed += 1
        if self._weighed > len(self._logprobs):
            others = pairs[1 : 1 + self._options.get("top_logprobs", 0)]
            top = [self._entry(*pair, _Decoder("replace")) for pair in others]
            self._logprobs.append(self._entry(*pairs[0], self._decoder) | {"top_logprobs": top})

    def _entry(self, token: int, probability: float, decoder: codecs.IncrementalDecoder) -> Json:
        hidden = token in self._vocab.special and token not in self._shown
        piece = b"" if hidden else self._vocab.piece(token)
        logprob = math.log(probability) if probability else IMPOSSIBLE
        return {"id": token, "token": decoder.decode(piece), "bytes": [*piece], "logprob": logprob}

    def _new_logprobs(self, reached: int, *, has_text: bool, reason: str | None) -> list[Json]:
        entries = self._logprobs[self._delivered : reached]
        if not (self._is_chat and entries):
            return entries
        # A chat's entries are those of its text, so not of the end token or a stop string.
        if entries[-1]["id"] in self._vocab.ends:
            return entries[:-1]
        return [] if reason == "stop" and not has_text else entries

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
        delta = _delta(choices, self._tokens[self._delivered : reached])
        has_text = bool(delta.content or delta.reasoning or delta.tool_calls)
        if logprobs := self._new_logprobs(reached, has_text=has_text, reason=reason):
            delta = replace(delta, logprobs=tuple(logprobs))
        if self._one_call and any(call["index"] for call in delta.tool_calls):
            # The server's grammar lets the model begin a second call regardless.
            first = tuple(call for call in delta.tool_calls if not call["index"])
            delta, reason = replace(delta, tool_calls=first), "tool_calls"
        # Text that was held back is released at the end, with no token of its own.
        if reached > self._delivered or (reason and has_text):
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


def _delta(choices: list[Json], tokens: list[int]) -> Delta:
    parts = [choice.get("delta") or {"content": choice.get("text")} for choice in choices]
    calls = [call for part in parts for call in part.get("tool_calls", ())]
    return Delta(
        content="".join(part.get("content") or "" for part in parts),
        reasoning="".join(part.get("reasoning_content") or "" for part in parts),
        tool_calls=tuple(calls),
        tokens=tokens,
    )
