"""Replies that share batches. `Lanes` gives each its logits, and a side slot samples and parses."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from time import perf_counter
from typing import Any

from ...errors import ContextOverflowError
from ...platform.engines import Posted
from ...progress import Progress
from .. import wording
from ..protocol import Advance, Delta, Finish, Json
from .instance import REPLY_SLOTS, Instance
from .lane_cache import LaneCache
from .lanes import Branch, Lanes
from .reply import Reply

Events = AsyncGenerator[Progress | Delta | Finish, None]


class BatchedReplies:
    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._free_slots = list(REPLY_SLOTS)
        self._stalled: list[asyncio.Future[None]] = []

    @property
    def count(self) -> int:
        return len(REPLY_SLOTS) - len(self._free_slots)

    async def generate(
        self, instance: Instance, cache: LaneCache, body: Json, plan: Json, reply: Reply
    ) -> Events:
        branch = self._lanes.open(may_borrow=body.get("cache_prompt", True))
        slot, posted = self._free_slots.pop(), None
        try:
            with self._lanes.expecting():
                # The slot holds nothing to reuse: its tokens are evaluated elsewhere.
                posted = await instance.post(
                    slot, "completion", body | {"cache_prompt": False}, plan
                )
            if posted.unread:
                await instance.read(slot, posted)  # which raises
            if posted.length >= cache.cells:
                raise wording.prompt_too_long(posted.length, cache.cells)
            reply.begin(posted)
            tokens = posted.tokens + plan["append"]
            async with aclosing(
                self._write(instance, slot, posted, branch, tokens, reply)
            ) as events:
                async for event in events:
                    yield event
        finally:
            if posted:
                instance.worker.cancel(posted.id)
            branch.close()
            self._free_slots.append(slot)
            for waiter in self._stalled:
                if not waiter.done():
                    waiter.set_result(None)

    async def _write(
        self,
        instance: Instance,
        slot: int,
        posted: Posted,
        branch: Branch,
        tokens: list[int],
        reply: Reply,
    ) -> Events:
        started, evaluated = perf_counter(), 0
        while True:
            step = await self._advance(branch, tokens)
            evaluated += step.evaluated
            yield Progress("prefill", step.done, len(tokens))
            if len(step.logits):
                break
        prefilled, cached = perf_counter(), max(len(tokens) - evaluated, 0)
        while True:
            scores = await reply.edited(step.logits[0])
            with self._lanes.expecting():
                results = await _sample(instance, slot, posted, reply, step.logits[0], scores)
            for event in (event for result in results for event in reply.events(result, 0)):
                if isinstance(event, Finish):
                    ended = perf_counter()
                    await self._lanes.bequeath(branch)
                    yield replace(
                        event,
                        prompt_tokens=len(posted.tokens),
                        cached_tokens=min(cached, len(posted.tokens)),
                        prompt_ms=1000 * (prefilled - started) * bool(evaluated),
                        completion_ms=1000 * (ended - prefilled),
                    )
                    return
                yield event
            tokens.append(reply.last_token)
            while not len((step := await self._advance(branch, tokens)).logits):
                pass

    async def _advance(self, branch: Branch, tokens: list[int]) -> Advance:
        """A reply that finds the context full has given up its cells, and waits for another."""
        while True:
            try:
                return await branch.advance(tokens, len(tokens) - 1)
            except ContextOverflowError:
                if self.count - sum(not waiter.done() for waiter in self._stalled) <= 1:
                    raise
            waiter = asyncio.get_running_loop().create_future()
            self._stalled.append(waiter)
            try:
                await waiter
            finally:
                self._stalled.remove(waiter)


async def _sample(
    instance: Instance, slot: int, posted: Posted, reply: Reply, logits: object, scores: object
) -> list[Any]:
    """Have the slot sample a token, and return the results that it gives."""
    given = {"slot": slot, "logits": logits, "scores": scores}
    outcome = json.loads(await instance.worker.command("sample", given))
    for event, value in outcome["events"]:
        reply.listen(event, value)
    if reply.error:
        raise reply.error
    return [await instance.read(slot, posted) for _ in range(outcome["unread"])]
