"""Decides which of a model's requests run now: one alone, or several that share batches."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

# Turns of the event loop in which the other calls of one `gather` arrive.
_ARRIVAL_TURNS = 3


@dataclass(eq=False)
class Ticket:
    """A place in the queue. `async with` waits for it, and says whether batches are shared."""

    turns: Turns
    width: Callable[[], int]
    """How many requests may run at once, this one among them."""
    holds: frozenset[int]
    """The ids of objects that no other request may use meanwhile."""
    granted: asyncio.Future[bool]

    async def __aenter__(self) -> bool:
        try:
            return await self.granted
        except BaseException:
            self.give_up()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.give_up()

    def give_up(self) -> None:
        self.turns.remove(self)


class Turns:
    """Requests start in the order in which they came."""

    def __init__(self) -> None:
        self._waiting: list[Ticket] = []
        self._running: list[Ticket] = []
        self._sharing = False
        self._gathering = False

    def take(
        self, width: Callable[[], int] = lambda: 1, holds: frozenset[int] = frozenset()
    ) -> Ticket:
        ticket = Ticket(self, width, holds, asyncio.get_running_loop().create_future())
        self._waiting.append(ticket)
        if self._running or self._gathering or width() <= 1:
            self._admit()
        else:
            self._gather(_ARRIVAL_TURNS)
        return ticket

    def remove(self, ticket: Ticket) -> None:
        for tickets in (self._waiting, self._running):
            if ticket in tickets:
                tickets.remove(ticket)
                self._admit()

    def _gather(self, turns: int) -> None:
        self._gathering = turns > 0
        if turns:
            asyncio.get_running_loop().call_soon(self._gather, turns - 1)
        else:
            self._admit()

    def _admit(self) -> None:
        while self._waiting and not self._gathering:
            first, following = self._waiting[0], self._waiting[1:2]
            if not self._running:
                self._sharing = any(_fits(other, [first]) for other in following)
            elif not (self._sharing and _fits(first, self._running)):
                return
            del self._waiting[0]
            if not first.granted.cancelled():
                self._running.append(first)
                first.granted.set_result(self._sharing)


def _fits(ticket: Ticket, others: list[Ticket]) -> bool:
    has_room = len(others) < min(ticket.width(), others[0].width())
    return has_room and all(ticket.holds.isdisjoint(other.holds) for other in others)
