"""The two hooks that put processors into an engine's sampling loop."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Sequence

import numpy as np

from ..errors import LlamatabError, OptionError, ProcessorError, UnsupportedError
from ..vocab import Vocab
from .chain import Link, rehearse
from .contract import Processor, Rewind, Scores, StoppingCriterion
from .recorder import Recorder
from .sharing import awaiting
from .trace import Trace


class StepHook:
    """For a sequence that the caller extends by hand. Processors keep their state until `reset`."""

    def __init__(self, processors: Sequence[Processor], vocab: Vocab | None) -> None:
        self._links = [Link(processor) for processor in processors]
        self.is_async = any(link.is_async for link in self._links)
        self._vocab = vocab
        self._ids: Sequence[int] = ()
        for link in self._links:
            if hasattr(link.target, "unsettled"):
                raise UnsupportedError(
                    f"{link.title} takes tokens back, which a single step cannot do. "
                    "Use it with create_completion or create_chat_completion."
                )

    def reset(self) -> None:
        for link in self._links:
            link.notify("reset")

    def begin(self, prompt_ids: Sequence[int]) -> None:
        self._ids = prompt_ids

    def warm_up(self) -> None:
        rehearse()

    def apply(self, scores: Scores) -> None:
        input_ids = np.array(self._ids, dtype=np.intc)
        try:
            for link in self._links:
                link.apply(input_ids, scores)
        except KeyboardInterrupt as interrupt:
            raise ProcessorError("A processor was stopped before it returned.") from interrupt

    async def apply_async(self, scores: Scores) -> None:
        input_ids = np.array(self._ids, dtype=np.intc)
        with awaiting(self._vocab):
            for link in self._links:
                await link.apply_async(input_ids, scores)

    def accept(self, token: int) -> None:
        for link in self._links:
            link.notify("accept", token)


class ReplyHook:
    """Follows one reply across the engine requests that rewinding splits it into.

    To stop or to rewind it sets `cut`, and from then on only steers the engine to an end token.
    """

    def __init__(
        self,
        vocab: Vocab,
        processors: Sequence[Processor],
        criteria: Sequence[StoppingCriterion],
        trace: Trace | None,
        prefix: Sequence[int],
    ) -> None:
        self.reply = list(prefix)
        self.prompt_length = 0
        self.settled = len(prefix)
        """How many tokens of the reply can no longer be taken back."""
        self.cut: int | None = None
        """How many tokens of the reply stay, once this request has to end."""
        self.rewinding = False
        self._vocab = vocab
        self._processors = [Link(processor) for processor in processors]
        self._criteria = [Link(criterion, "stopping criterion") for criterion in criteria]
        self._links = self._processors + self._criteria
        self.is_async = any(link.is_async for link in self._links)
        self._backtrackers = [link for link in self._links if hasattr(link.target, "unsettled")]
        self._trace = trace
        self._recorder = Recorder(trace, vocab, prefix) if trace else None
        self._ids = array("i")
        self._input_ids = np.empty(0, dtype=np.intc)
        self._replay: deque[int] = deque()
        self._end_token: int | None = None
        self._steps = 0
        self._raw = self._processed = np.empty(0, dtype=np.float32)

    @property
    def backtracks(self) -> bool:
        return bool(self._backtrackers)

    def start(self) -> None:
        """Give the processors fresh state, and tell them the prefix."""
        try:
            for link in self._links:
                link.notify("reset")
                for token in self.reply:
                    link.notify("accept", token)
        except Rewind as rewind:
            raise ProcessorError(f"{link.title} tried to take back prefix_tokens.") from rewind
        except KeyboardInterrupt:
            self.cut = len(self.reply)

    def prepare(self, given: int, end_token: int | None) -> None:
        """Expect a request that has `given` tokens as its prefix. The others will be forced."""
        self._replay = deque(self.reply[given:])
        self._end_token = end_token

    def rewind(self) -> None:
        """Drop the tokens after `cut`, once the engine's request has ended."""
        keep, self.cut, self.rewinding = self.cut or 0, None, False
        count = len(self.reply) - keep
        del self.reply[keep:]
        if self._recorder:
            self._recorder.rewind(keep)
        try:
            for link in self._links:
                link.take_back(count, self.reply)
        except KeyboardInterrupt:
            self.cut = keep

    def begin(self, prompt_ids: Sequence[int]) -> None:
        self.prompt_length = len(prompt_ids)
        self._ids = array("i", [*prompt_ids, *self.reply])
        self._copy_ids()

    def warm_up(self) -> None:
        if self._links:
            rehearse()

    def apply(self, scores: Scores) -> None:
        if self._begin_step(scores):
            try:
                if any(link.says_stop(self._input_ids, scores) for link in self._criteria):
                    self.cut = len(self.reply)
                for link in self._processors if self.cut is None else ():
                    link.apply(self._input_ids, scores)
            except KeyboardInterrupt:  # Stop, for a processor that does not return
                self.cut = len(self.reply)
        self._end_step(scores)

    async def apply_async(self, scores: Scores) -> None:
        if self._begin_step(scores):
            try:
                with awaiting(self._vocab):
                    for link in self._criteria:
                        if self.cut is None and await link.says_stop_async(self._input_ids, scores):
                            self.cut = len(self.reply)
                    for link in self._processors if self.cut is None else ():
                        await link.apply_async(self._input_ids, scores)
            except KeyboardInterrupt:
                self.cut = len(self.reply)
        self._end_step(scores)

    def accept(self, token: int) -> None:
        if self._replay:
            if token != self._replay[0]:
                raise self.conflict()
            self._replay.popleft()
        elif self.cut is None:
            try:
                self._extend(token)
            except KeyboardInterrupt:
                self.cut, self.rewinding = self.settled, False

    def conflict(self) -> LlamatabError:
        """Why the engine, under the request's constraints, had no token left to choose."""
        if self._replay:
            return OptionError(
                f"The reply cannot go on with {self._vocab[self._replay[0]]!r}: the grammar or "
                "the tools rule it out there. Choose another token, or drop that constraint."
            )
        names = ", ".join(f"“{link.name}”" for link in self._processors)
        return ProcessorError(
            f"The processors ({names}) ban every token that the request's grammar, tools or "
            "logit_bias allow here. Loosen one or the other."
        )

    @property
    def narrowed_the_choice(self) -> bool:
        """Whether tokens were banned in the scores that the engine got last."""
        return bool(self._replay or np.isinf(self._processed).any())

    def _begin_step(self, scores: Scores) -> bool:
        """Whether the processors have a say in this token."""
        if self._replay or self.cut is not None:
            return False
        self._steps += 1
        if self._recorder:
            self._raw = scores.copy()
        return True

    def _end_step(self, scores: Scores) -> None:
        if self._replay:
            _force(scores, self._replay[0])
        elif self.cut is not None:
            _force(scores, self._end_token)
        elif not self._recorder:
            self._processed = scores
        else:  # The engine may yet write a grammar's mask into its buffer.
            self._processed = scores.copy() if self._processors else self._raw

    def _extend(self, token: int) -> None:
        if self._processors and self._processed[token] == -np.inf:
            raise self.conflict()
        self.reply.append(token)
        self._ids.append(token)
        self._copy_ids()
        if self._recorder:
            self._recorder.add(token, self._raw, self._processed)
        for link in self._links:
            try:
                link.notify("accept", token)
            except Rewind as rewind:
                self._plan_rewind(link, rewind.count)
        if self._trace:
            self._trace.costs = [(e.name, e.seconds * 1000 / self._steps) for e in self._links]
        if self.cut is None:
            held = (getattr(link.target, "unsettled", 0) for link in self._backtrackers)
            self.settled = max(self.settled, len(self.reply) - max(held, default=0))

    def _copy_ids(self) -> None:
        """A processor may keep its copy. It is made now, while the engine is not waiting."""
        if self._links:
            self._input_ids = np.frombuffer(self._ids, dtype=np.intc).copy()

    def _plan_rewind(self, link: Link, count: int) -> None:
        most = len(self.reply) - self.settled
        if link not in self._backtrackers or not 1 <= count <= most:
            raise ProcessorError(
                f"{link.title} asked to take back {count} tokens, but only {most} are withheld "
                "from the stream. Its `unsettled` attribute must cover what it may take back."
            )
        keep = len(self.reply) - count
        self.cut = keep if self.cut is None else min(self.cut, keep)
        self.rewinding = True


def _force(scores: Scores, token: int | None) -> None:
    """Leave only `token`. With none, leave something harmless: that sample is thrown away."""
    if token is None:
        scores.fill(0.0)
    else:
        scores.fill(-np.inf)
        scores[token] = 0.0
