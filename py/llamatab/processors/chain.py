"""Runs users' callables in order, checks what they return and times them."""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable, Iterable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from ..errors import ProcessorError
from .contract import Ids, Processor, Rewind, Scores, name_of
from .registry import flatten
from .sharing import is_async


class Chain(list[Processor]):
    """Several processors as one, for calling by hand. A request takes a plain list as well."""

    def __init__(self, processors: Iterable[Processor] = ()) -> None:
        super().__init__(flatten(list(processors), "Chain"))

    def __call__(self, input_ids: Ids, scores: Scores) -> Scores:
        for processor in self:
            Link(processor).apply(input_ids, scores)
        return scores

    def accept(self, token: int) -> None:
        for processor in self:
            Link(processor).notify("accept", token)

    def reset(self) -> None:
        for processor in self:
            Link(processor).notify("reset")


class Link:
    """One user's callable. Whatever goes wrong in it becomes an error that names it."""

    def __init__(self, target: Processor, kind: str = "processor") -> None:
        self.target = target
        self.name = name_of(target)
        self.title = f"The {kind} “{self.name}”"
        self.is_async = is_async(target)
        self.seconds = 0.0

    def apply(self, input_ids: Ids, scores: Scores) -> None:
        """Run it as a processor, leaving its result in `scores`."""
        self._take(self._call(self.target, input_ids, scores), scores)

    async def apply_async(self, input_ids: Ids, scores: Scores) -> None:
        self._take(await self._await(input_ids, scores), scores)

    def _take(self, result: object, scores: Scores) -> None:
        if result is not None and result is not scores:
            scores[:] = self._as_scores(result, scores)
        highest = scores.item(scores.argmax())  # NaN if any score is; quicker than `max`
        if math.isnan(highest):
            raise self._fault(
                f"gave NaN for {np.isnan(scores).sum()} of {len(scores)} tokens. "
                "Ban a token with -inf, and mind that inf - inf and 0 * inf are NaN."
            )
        if highest == -np.inf:
            raise self._fault(
                f"left all {len(scores)} tokens banned. Keep at least one above -inf."
            )
        if highest == np.inf:  # A softmax would make NaN of it; the intent is to force.
            scores[:] = np.where(scores == np.inf, 0.0, -np.inf)

    def says_stop(self, input_ids: Ids, scores: Scores) -> bool:
        """Run it as a stopping criterion."""
        return self._verdict(self._call(self.target, input_ids, scores))

    async def says_stop_async(self, input_ids: Ids, scores: Scores) -> bool:
        return self._verdict(await self._await(input_ids, scores))

    def _verdict(self, result: Any) -> bool:
        if np.size(result) != 1:
            raise self._fault(f"returned {np.size(result)} values. Return one True or False.")
        return bool(result)

    def notify(self, method: str, *arguments: int) -> None:
        """Call one of the optional methods, if it has it."""
        if function := getattr(self.target, method, None):
            self._call(function, *arguments)

    def take_back(self, count: int, kept: Sequence[int]) -> None:
        """Bring its state to where it was after the tokens `kept`."""
        if hasattr(self.target, "rewind"):
            self.notify("rewind", count)
            return
        self.notify("reset")
        for token in kept:
            self.notify("accept", token)

    def _fault(self, complaint: str) -> ProcessorError:
        return ProcessorError(f"{self.title} {complaint}", processor=self.target)

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        started = perf_counter()
        try:
            result = function(*arguments)
        except (Exception, SystemExit) as error:
            if isinstance(error, Rewind) and function == getattr(self.target, "accept", None):
                raise
            raise self._fault(f"raised {describe(error)}") from error
        finally:
            self.seconds += perf_counter() - started
        if hasattr(result, "__await__"):
            getattr(result, "close", lambda: None)()
            raise self._fault(
                "is async where the engine cannot wait for it. Only the processor itself may be, "
                "and it must be declared with async def."
            )
        return result

    async def _await(self, input_ids: Ids, scores: Scores) -> Any:
        if not self.is_async:
            return self._call(self.target, input_ids, scores)
        started = perf_counter()
        try:
            return await self.target(input_ids, scores)
        except (Exception, SystemExit) as error:
            raise self._fault(f"raised {describe(error)}") from error
        finally:
            self.seconds += perf_counter() - started

    def _as_scores(self, result: object, scores: Scores) -> Scores:
        try:
            array = np.asarray(result)
        except ValueError:  # a ragged list
            array = np.asarray(None)
        is_numbers = array.dtype.kind in "fiu"
        if is_numbers and array.shape == scores.shape:
            return array
        returned = f"the shape {array.shape}" if is_numbers else f"{result!r:.60}"
        raise self._fault(
            f"returned {returned}. "
            f"Return {len(scores)} scores, or None after editing them in place."
        )


_STAND_IN = Link(lambda _, scores: scores + scores)
_NO_IDS, _ZEROS = np.zeros(0, np.intc), np.zeros(64, np.float32)


def rehearse() -> None:
    """Bring the code around a processor into the CPU's caches. Cold, it is several times slower."""
    _STAND_IN.apply(_NO_IDS, _ZEROS)


def describe(error: BaseException) -> str:
    """One line about `error`, then its traceback without the frame that caught it."""
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    details = "".join(traceback.format_exception(type(error), error, frames))
    return f"{summary}\n\n{details}".rstrip()
