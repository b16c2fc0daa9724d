"""Which processors can serve replies that run at the same time. This module has no NumPy."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .contract import Processor

_waiting: ContextVar[tuple[object, ...]] = ContextVar("waiting", default=())
_in_use: set[int] = set()


@contextmanager
def awaiting(vocab: object) -> Iterator[None]:
    """Marks code that a reply waits for. The vocabulary stands for the reply's model."""
    token = _waiting.set((*_waiting.get(), vocab))
    try:
        yield
    finally:
        _waiting.reset(token)


def is_awaited_by(vocab: object) -> bool:
    return any(each is vocab for each in _waiting.get())


def is_async(processor: object) -> bool:
    """Whether it is an `async def`, or an object whose `__call__` is."""
    return any(map(inspect.iscoroutinefunction, (processor, type(processor).__call__)))


def exclusive(users: Iterable[object]) -> frozenset[int]:
    """The ids of those that may keep a state for one reply, and cannot be forked for another."""
    owners = (_owner(each) for each in users if not hasattr(each, "fork"))
    return frozenset(id(owner) for owner in owners if not _is_plain_function(owner))


@contextmanager
def own_copies(users: Sequence[Any]) -> Iterator[Callable[[Processor], Processor]]:
    """Gives what one reply is to use for each: itself, or a fork if another reply has it."""
    forks = {id(each): each.fork() for each in users if id(each) in _in_use}
    marks = {id(each) for each in users if hasattr(each, "fork")} - forks.keys()
    _in_use.update(marks)
    try:
        yield lambda each: forks.get(id(each), each)
    finally:
        _in_use.difference_update(marks)


def _owner(user: object) -> object:
    """What holds the state of a bound method or a `functools.partial`."""
    if inner := getattr(user, "func", None):
        return _owner(inner)
    return getattr(user, "__self__", user)


def _is_plain_function(user: object) -> bool:
    """A function with no attributes, which assigns to no `nonlocal` or `global` name."""
    if not inspect.isfunction(user) or hasattr(user, "reset") or hasattr(user, "accept"):
        return False
    stores = (op for op in dis.get_instructions(user) if op.opname.startswith("STORE_"))
    return not any(
        op.opname == "STORE_GLOBAL" or op.argval in user.__code__.co_freevars for op in stores
    )
