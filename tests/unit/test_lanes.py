"""The planning of batches, against a cache that keeps llama.cpp's rules, and the queue."""

import asyncio
import itertools
import random
import zlib

import numpy as np
import pytest

from llamatab.engines.llamacpp.lanes import Lanes
from llamatab.engines.protocol import shared_length
from llamatab.errors import ContextOverflowError
from llamatab.turns import Turns

LIMIT = 6


def logit(tokens):
    return zlib.crc32(bytes(tokens)) % 2**20


class Cache:
    """A lane is a list of (cell, token). A token's one logit is a hash of its lane so far."""

    batch_size, most_outputs, failed_on_gpu = 12, 5, False

    def __init__(self, kind, cells):
        self.kind, self.cells, self.rewinds = kind, cells, kind != "recurrent"
        self.numbers = itertools.count()
        self.lanes = {number: [] for number in range(LIMIT + 1)}
        self.lanes[0] = [(next(self.numbers), 0) for _ in range(4)]

    def used(self):
        return len({cell for lane in self.lanes.values() for cell, _ in lane})

    async def arrange(self, moves):
        await asyncio.sleep(0)
        for source, target, length in moves:
            lane = self.lanes[source]
            assert length <= len(lane) and target in self.lanes
            stuck = {"plain": False, "recurrent": True, "sliding": len(lane) > 9}[self.kind]
            self.lanes[target] = [] if stuck and length < len(lane) else lane[:length]
        return [len(self.lanes[target]) for _, target, _ in moves]

    async def borrow(self, lane, tokens, least):
        length = shared_length([token for _, token in self.lanes[0]], tokens)
        return (await self.arrange([(0, lane, length)]))[0] if length >= least else 0

    async def evict(self):
        self.lanes[0] = []

    async def decode(self, runs):
        await asyncio.sleep(0)
        size = sum(len(run.tokens) for run in runs)
        assert len({len(run.tokens) for run in runs}) == 1 and 0 < size <= self.batch_size
        assert len({run.lane for run in runs}) == len(runs)
        if self.used() + size > self.cells:
            return None
        rows = []
        for number, start, tokens, first in runs:
            assert number and len(self.lanes[number]) == start
            for index, token in enumerate(tokens):
                self.lanes[number] = [*self.lanes[number], (next(self.numbers), token)]
                rows += [logit([each for _, each in self.lanes[number]])] * (index >= first)
        assert len(rows) <= self.most_outputs
        return np.array(rows, np.float32).reshape(-1, 1)


@pytest.mark.parametrize("kind", ["plain", "recurrent", "sliding"])
@pytest.mark.parametrize("cells", [40, 1000])
async def test_random_histories_get_their_own_logits(kind, cells):
    outcomes = set()
    for seed in range(12):
        chance, cache = random.Random(seed), Cache(kind, cells)
        lanes = Lanes(lambda cache=cache: asyncio.sleep(0, cache), LIMIT)
        live = {lanes.open(): [0]}

        async def ask(branch, tokens, first):
            try:
                while first < len(tokens):
                    for row in (await branch.advance(tokens, first)).logits:
                        first += 1
                        assert row[0] == logit(tokens[:first])
            except ContextOverflowError:
                return "full"
            return "answered"

        for _ in range(40):
            for _ in range(chance.randint(1, 4)):
                branch = chance.choice(list(live))
                action = chance.choice(["append", "append", "fork", "open", "rewind", "close"])
                if action == "append":
                    live[branch] = live[branch] + chance.choices(
                        [0, 1], k=chance.choice([1, 2, 11])
                    )
                elif action == "fork" and lanes.free:
                    live[branch.fork()] = live[branch]
                elif action == "open" and lanes.free:
                    live[lanes.open()] = [0] * chance.randint(1, 6)
                elif action == "rewind":
                    live[branch] = live[branch][: chance.randint(1, len(live[branch]))]
                    branch.keep(len(live[branch]))
                elif action == "close" and len(live) > 1:
                    branch.close()
                    del live[branch]
            asked = chance.sample(list(live.items()), chance.randint(1, len(live)))
            firsts = [chance.choice([len(t) - 1, chance.randrange(len(t))]) for _, t in asked]
            calls = (ask(*pair, first) for pair, first in zip(asked, firsts, strict=True))
            outcomes |= set(await asyncio.gather(*calls))
        for branch in live:
            branch.close()
        await lanes.tidy()
        assert cache.used() == len(cache.lanes[0])
    assert outcomes == ({"answered", "full"} if cells < 100 else {"answered"})


def test_shared_length_is_the_common_start():
    chance = random.Random(0)
    for _ in range(300):
        first, second = (
            [int(chance.random() < 0.1) for _ in range(chance.randrange(20))] for _ in "ab"
        )
        alike = itertools.takewhile(
            lambda pair: pair[0] == pair[1], zip(first, second, strict=False)
        )
        assert shared_length(first, second) == len(list(alike))


async def test_requests_start_in_order_and_share_only_where_they_fit():
    turns, running, seen = Turns(), [], []

    async def pause(loop_turns):
        for _ in range(loop_turns):
            await asyncio.sleep(0)

    async def give_up(waiting):
        task = asyncio.current_task()
        asyncio.ensure_future(pause(10)).add_done_callback(lambda _: task.cancel())
        await waiting

    async def request(name, width, holds=()):
        async with turns.take(lambda: width, frozenset(holds)) as batched:
            running.append(name)
            await pause(20)
            seen.append(("".join(running), batched))
            await asyncio.sleep(0)
            running.remove(name)

    await asyncio.gather(
        *(request("a", 2), request("b", 2), give_up(request("x", 1))),
        request("c", 1),
        *(request("d", 9, [1]), request("e", 9, [1]), request("f", 9, [2])),
        return_exceptions=True,
    )
    assert dict(seen) == {"ab": True, "c": False, "d": False, "ef": True}
