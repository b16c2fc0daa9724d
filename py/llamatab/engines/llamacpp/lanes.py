"""Batches the evaluation of many sequences, and shares the KV cache among them.

A lane is one of llama.cpp's sequences, and holds the KV state of some tokens. Each `Branch` points
at a lane whose tokens begin as its own do. Forks point at the same lane until they differ, and
then one gets a copy, which shares its cells. This module only plans: a `Cache` does the work.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ...errors import ContextOverflowError, LlamatabError
from ..protocol import Advance, shared_length

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MOST_SEQUENCES = 255  # llama.cpp has 256 lanes, and the first is the server's
_SHORT_RUN = 8
# Turns of the event loop in which a caller that was answered comes back, even through `gather`.
_QUIET_TURNS = 6


class Move(NamedTuple):
    """Gives the lane `target` the first `length` tokens of `source`, which may be itself."""

    source: int
    target: int
    length: int


class Run(NamedTuple):
    """Tokens to add to a lane of length `start`. Logits are wanted from index `first` on."""

    lane: int
    start: int
    tokens: list[int]
    first: int


class Cache(Protocol):
    """The commands of static/engine/hooks/lanes.js."""

    rewinds: bool
    """False if a lane can never be cut short, as on a recurrent model."""
    batch_size: int
    most_outputs: int

    @property
    def failed_on_gpu(self) -> bool: ...

    async def arrange(self, moves: Sequence[Move]) -> list[int]:
        """The length of each target, which is 0 where it could not be cut."""

    async def borrow(self, lane: int, tokens: Sequence[int], least: int) -> int:
        """Fill a lane with what the last reply left of `tokens`, if that is at least `least`."""

    async def bequeath(self, lane: int, tokens: Sequence[int]) -> None: ...

    async def evict(self) -> None:
        """Free what the last reply left."""

    async def decode(self, runs: Sequence[Run]) -> NDArray[np.float32] | None:
        """The logits [outputs, n_vocab]. None if there is no room; nothing has changed then."""


@dataclass(eq=False)
class _Lane:
    number: int
    tokens: list[int]
    logits: NDArray[np.float32] | None = None
    """[1, n_vocab], after the last token."""


@dataclass(eq=False)
class Branch:
    """Implements `protocol.Branch`."""

    lanes: Lanes
    may_borrow: bool
    lane: _Lane | None = None
    length: int = 0
    """How many of the lane's tokens are this branch's too."""
    stuck: bool = False
    """A lane could not be cut for it, so it takes only whole ones until it has its logits."""

    async def advance(self, tokens: Sequence[int], first: int) -> Advance:
        return await self.lanes.submit(self, list(tokens), first)

    def fork(self) -> Branch:
        other = self.lanes.open(may_borrow=self.may_borrow)
        other.lane, other.length = self.lane, self.length
        return other

    def keep(self, length: int) -> None:
        self.length = min(self.length, length)

    def close(self) -> None:
        self.lanes.release(self)


@dataclass(eq=False)
class _Job:
    branch: Branch
    tokens: list[int]
    first: int
    answer: asyncio.Future[Advance]

    def finish(self, outcome: Advance | BaseException) -> None:
        if self.answer.done():  # cancelled
            return
        if isinstance(outcome, BaseException):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


@dataclass(eq=False)
class _Group:
    """Jobs that go on from the same place with the same `tokens`, which are evaluated once."""

    lane: _Lane | None
    start: int
    tokens: list[int]
    jobs: list[_Job]

    @property
    def first(self) -> int:
        return min(job.first for job in self.jobs) - self.start


class Lanes:
    def __init__(self, running: Callable[[], Awaitable[Cache]], limit: int) -> None:
        """`running` gives the cache, which is another one after the engine has restarted."""
        self.limit = limit
        self._running = running
        self._cache: Cache | None = None
        self._branches: dict[Branch, None] = {}
        self._lanes: list[_Lane] = []
        self._jobs: list[_Job] = []
        self._lock = asyncio.Lock()
        self._pump: asyncio.Future[None] | None = None
        self._expected = 0
        self._all_here = asyncio.Event()
        self._all_here.set()

    @property
    def free(self) -> int:
        return self.limit - len(self._branches)

    def open(self, *, may_borrow: bool = True) -> Branch:
        if self.free <= 0:
            more = ", or load with a larger max_sequences" if self.limit < MOST_SEQUENCES else ""
            raise ContextOverflowError(
                f"{self.limit} sequences are open, which is the most that this model holds. "
                f"Close some{more}."
            )
        branch = Branch(self, may_borrow)
        self._branches[branch] = None
        return branch

    def release(self, branch: Branch) -> None:
        """Its cells are freed before anything else is evaluated."""
        self._branches.pop(branch, None)

    def submit(self, branch: Branch, tokens: list[int], first: int) -> asyncio.Future[Advance]:
        job = _Job(branch, tokens, first, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        if self._pump is None or self._pump.done():
            self._pump = asyncio.ensure_future(self._work())
        return job.answer

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Hold the next batch back for a caller that is about to join it."""
        self._expected += 1
        self._all_here.clear()
        try:
            yield
        finally:
            self._expected -= 1
            if not self._expected:
                self._all_here.set()

    async def tidy(self, *, forget: bool = False) -> None:
        """Free the cells that no branch needs. With `forget` free all, to be evaluated again."""
        if self._lanes:
            async with self._lock:
                for branch in self._snapshot() if forget else ():
                    branch.keep(0)
                await self._sweep(await self._current())

    async def bequeath(self, branch: Branch) -> None:
        """Leave a branch's tokens where the next lone reply will find them."""
        async with self._lock:
            cache = await self._current()
            if branch.lane and branch.length:
                await cache.bequeath(branch.lane.number, branch.lane.tokens[: branch.length])

    def _snapshot(self) -> list[Branch]:
        """The garbage collector may close a branch in the middle of a loop over them."""
        return list(self._branches)

    async def _current(self) -> Cache:
        cache = await self._running()
        if cache is not self._cache:
            self._cache, self._lanes = cache, []
            for branch in self._snapshot():
                branch.lane, branch.length = None, 0
        return cache

    async def _work(self) -> None:
        while self._jobs:
            cache = None
            try:
                await self._wait_for_company()
                async with self._lock:
                    cache = await self._current()
                    await self._evaluate(cache, list(self._jobs))
            except (Exception, KeyboardInterrupt) as error:  # Stop can interrupt anything
                for lane in self._lanes:
                    lane.tokens = []  # what it holds is not known, so the next sweep empties it
                # After a failure on the GPU, the next round starts the engine on the CPU.
                if not (cache and cache.failed_on_gpu):
                    for job in self._jobs:
                        job.finish(error)
            self._jobs = [job for job in self._jobs if not job.answer.done()]

    async def _wait_for_company(self) -> None:
        quiet = 0
        while quiet < _QUIET_TURNS:
            count = len(self._jobs)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._jobs) == count and not self._expected else 0
            await self._all_here.wait()

    async def _evaluate(self, cache: Cache, jobs: list[_Job]) -> None:
        """Evaluate one batch. The jobs that have no part in it wait for the next."""
        for job in jobs:
            self._attach(cache, job)
            await self._borrow(cache, job)
        await self._sweep(cache)
        for job in jobs:
            if job.branch not in self._branches:
                job.finish(LlamatabError("The sequence was closed while it was being evaluated."))
        groups = _choose(_grouped([job for job in jobs if not job.answer.done()]), cache)
        if not groups or not await self._give_lanes(cache, groups):
            return
        if await self._decode(cache, groups):
            return
        await cache.evict()
        if await self._decode(cache, groups):
            return
        for group in groups:
            if len(groups) == 1 or not await self._decode(cache, [group]):
                # Its cells may be the room that the next group needs.
                await self._cut(cache, {group.lane: 0} if group.lane else {})
                for job in group.jobs:
                    job.finish(_no_room(len(job.tokens)))

    def _attach(self, cache: Cache, job: _Job) -> None:
        """Point the job's branch at the lane that has most of its tokens."""
        branch = job.branch
        own, branch.length = branch.lane, 0
        may_cut = cache.rewinds and not branch.stuck
        for lane in sorted(self._lanes, key=lambda lane: lane is not own):
            shared = shared_length(lane.tokens, job.tokens)
            if lane.logits is not None and shared == len(lane.tokens) == job.first + 1:
                branch.lane, branch.length = lane, shared
                job.finish(Advance(shared, 0, lane.logits))
                return
            usable = min(shared, job.first)
            if usable > branch.length and (may_cut or usable == len(lane.tokens)):
                branch.lane, branch.length = lane, usable
            if branch.length == job.first:
                return

    async def _borrow(self, cache: Cache, job: _Job) -> None:
        branch = job.branch
        allowed, branch.may_borrow = branch.may_borrow, False
        if allowed and branch.length < job.first and (number := self._free_number()) <= self.limit:
            length = await cache.borrow(number, job.tokens[: job.first], branch.length + 1)
            if length:
                branch.lane, branch.length = _Lane(number, job.tokens[:length]), length
                self._lanes.append(branch.lane)

    async def _sweep(self, cache: Cache) -> None:
        """Cut each lane to what its branches need."""
        needed = dict.fromkeys(self._lanes, 0)
        for branch in self._snapshot():
            if branch.lane in needed:
                length = min(branch.length, len(branch.lane.tokens))
                needed[branch.lane] = max(needed[branch.lane], length)
        await self._cut(cache, {k: n for k, n in needed.items() if not n or n < len(k.tokens)})

    async def _cut(self, cache: Cache, lengths: dict[_Lane, int]) -> None:
        moves = [Move(lane.number, lane.number, length) for lane, length in lengths.items()]
        for lane, length in zip(lengths, await cache.arrange(moves) if moves else (), strict=True):
            lane.tokens, lane.logits = lane.tokens[:length], None
            if not length:
                self._lanes.remove(lane)
        for branch in self._snapshot() if moves else ():
            branch.keep(len(branch.lane.tokens) if branch.lane else 0)

    async def _give_lanes(self, cache: Cache, groups: list[_Group]) -> bool:
        """Give each group a lane that ends at its start. False if one could not be cut."""
        moves: dict[_Group, Move] = {}
        for group in groups:
            source, members = group.lane, {job.branch for job in group.jobs}
            users = {
                branch for branch in self._snapshot() if branch.lane is source and branch.length
            }
            if source and users <= members:
                lane = source
            else:
                lane = _Lane(self._free_number(), source.tokens if source else [])
                self._lanes.append(lane)
            if source and (lane is not source or group.start < len(source.tokens)):
                moves[group] = Move(source.number, lane.number, group.start)
            group.lane, lane.logits = lane, None
            for branch in members:
                branch.lane = lane
        lengths = await cache.arrange(list(moves.values())) if moves else []
        for group, length in zip(moves, lengths, strict=True):
            if group.lane:
                group.lane.tokens = group.lane.tokens[:length]
            for job in group.jobs:
                job.branch.stuck |= not length
        return all(lengths)

    async def _decode(self, cache: Cache, groups: list[_Group]) -> bool:
        lanes = [group.lane for group in groups if group.lane]
        runs = [
            Run(lane.number, group.start, group.tokens, group.first)
            for lane, group in zip(lanes, groups, strict=True)
        ]
        if (logits := await cache.decode(runs)) is None:
            return False
        for lane, run, group in zip(lanes, runs, groups, strict=True):
            count = max(len(run.tokens) - run.first, 0)
            rows, logits = logits[:count], logits[count:]
            lane.tokens = lane.tokens + run.tokens
            lane.logits = rows[-1:].copy() if count else None
            for index, job in enumerate(group.jobs):
                evaluated = 0 if index else len(run.tokens)
                own_rows = rows[job.first - run.start - run.first :]
                job.branch.length = len(lane.tokens)
                job.branch.stuck &= not len(own_rows)
                job.finish(Advance(len(lane.tokens), evaluated, own_rows))
        return True

    def _free_number(self) -> int:
        taken = {lane.number for lane in self._lanes}
        return next(number for number in range(1, len(taken) + 2) if number not in taken)


def _grouped(jobs: list[_Job]) -> list[_Group]:
    groups: dict[tuple[_Lane | None, int, int], _Group] = {}
    for job in jobs:
        start = job.branch.length
        lane = job.branch.lane if start else None
        rest = job.tokens[start:]
        group = groups.setdefault((lane, start, rest[0]), _Group(lane, start, rest, []))
        group.tokens = rest[: shared_length(group.tokens, rest)]
        group.jobs.append(job)
    return list(groups.values())


def _choose(groups: list[_Group], cache: Cache) -> list[_Group]:
    """The groups for one batch, cut to runs of equal length.

    Only then does llama.cpp keep each sequence's keys apart, which makes attention quicker and its
    sums the same in any batch. Long runs go with each other, so that short ones do not slow them.
    """
    if not groups:
        return []
    is_short = len(groups[0].tokens) <= _SHORT_RUN
    chosen = [group for group in groups if (len(group.tokens) <= _SHORT_RUN) == is_short]
    del chosen[min(cache.batch_size, cache.most_outputs) :]
    outputs = cache.most_outputs // len(chosen)
    length = min(min(len(group.tokens), group.first + outputs) for group in chosen)
    for group in chosen:
        group.tokens = group.tokens[: min(length, cache.batch_size // len(chosen))]
    return chosen


def _no_room(length: int) -> ContextOverflowError:
    return ContextOverflowError(
        f"The context is full: it has no room for a sequence of {length:,} tokens beside the "
        "others that are open. Close or rewind some, or load with a larger n_ctx."
    )
