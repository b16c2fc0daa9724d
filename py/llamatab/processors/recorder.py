"""Turns each step's logits into a `Step` of a `Trace`."""

from __future__ import annotations

import codecs
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..vocab import Vocab
from .contract import Scores
from .trace import Candidate, Step, Trace

# Tokens this far below the best hold under 2e-8 of the probability each. Leaving them out spares
# most of the exponentials, which are the slow part in WebAssembly.
NEGLIGIBLE_NATS = 18.0
# Partitioning is slow too, and the likeliest few are usually this close to the best.
NEAR_NATS = 8.0


class Distribution:
    """The softmax of some logits, as far as a trace needs it."""

    def __init__(self, logits: Scores, top: int) -> None:
        self._logits = logits
        # Methods written in C: NumPy's Python wrappers would cost as much as the arithmetic.
        highest = logits.item(logits.argmax())
        (tokens,) = (logits >= highest - NEGLIGIBLE_NATS).nonzero()
        shifted = logits[tokens] - highest
        weights = np.exp(shifted)
        total = float(np.add.reduce(weights))
        self._log_total = highest + math.log(total)
        mean = float(np.add.reduce(weights * shifted)) / total
        self.entropy = (math.log(total) - mean) / math.log(2)
        if len(near := (shifted > -NEAR_NATS).nonzero()[0]) >= top:
            tokens, shifted = tokens[near], shifted[near]
        if len(tokens) > top:
            tokens = tokens[shifted.argpartition(-top)[-top:]]
        self.likeliest: list[int] = tokens.tolist()

    def logprob(self, token: int) -> float:
        return min(self._logits.item(token) - self._log_total, 0.0)


class Recorder:
    """Keeps a trace in step with a reply that begins with `prefix`."""

    def __init__(self, trace: Trace, vocab: Vocab, prefix: Sequence[int]) -> None:
        self._trace = trace
        self._vocab = vocab
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        if not prefix or trace.tokens != list(prefix):  # anything but a `Trace.branch`
            trace.steps, trace.rewinds = [Step(token, "") for token in prefix], []
        trace.steps = [replace(step, text=self._text(step.token)) for step in trace.steps]

    def add(self, token: int, raw: Scores, processed: Scores) -> None:
        before = Distribution(raw, self._trace.top)
        after = before if processed is raw else Distribution(processed, self._trace.top)
        candidates = [
            Candidate(each, self._label(each), before.logprob(each), after.logprob(each))
            for each in {token, *before.likeliest, *after.likeliest}
        ]
        candidates.sort(key=lambda candidate: (-candidate.before, candidate.token))
        step = Step(token, self._text(token), tuple(candidates), before.entropy, after.entropy)
        self._trace.steps.append(step)

    def rewind(self, keep: int) -> None:
        trace = self._trace
        dropped = "".join(step.text for step in trace.steps[keep:])
        trace.rewinds = [*(each for each in trace.rewinds if each[0] <= keep), (keep, dropped)]
        del trace.steps[keep:]
        self._decoder.reset()
        for step in trace.steps[-3:]:  # at most three bytes of a character can be waiting
            self._text(step.token)

    def _text(self, token: int) -> str:
        return self._decoder.decode(self._vocab.piece(token))

    def _label(self, token: int) -> str:
        return self._vocab.piece(token).decode(errors="backslashreplace")
