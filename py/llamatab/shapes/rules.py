"""For each kind of request: what is withheld, what counts as a fault, and how to try again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..engines.framing import first_tag
from ..engines.protocol import Delta, Engine, Frame, Request
from ..errors import OptionError, UnsupportedError
from ..options.check import SHAPING
from ..processors import Trace
from . import gbnf
from .fault import Fault
from .grammar import Grammar
from .shape import Shape, shape_of
from .steering import TakeBack, control_tokens, framed, mark_ruled_out

STEERED_TRIES = 8
ASKED_TRIES = 3
"""Fewer where the model can only be asked again, since each try is as likely to fail."""
_SEEDS = 2**32 - 1


class Rule:
    """By itself, it lets everything through."""

    tries = ASKED_TRIES
    checks_text = False

    def __init__(self, request: Request) -> None:
        self.request = request
        """What to send in the next try."""

    def tidy(self, delta: Delta, earlier: Sequence[Delta]) -> Delta:
        return delta

    def withholds(self, delta: Delta) -> bool:
        """Whether this delta, and so all that follow it, must wait for the check."""
        return False

    def fault(self, deltas: Sequence[Delta]) -> Fault | None:
        return None

    def mark(self, trace: Trace) -> None:
        """Note what the constraint ruled out."""

    def take_back(self, fault: Fault) -> None:
        """Tell the model what was wrong, if it can be told, and use other random numbers."""
        self._reseed()
        messages = self.request.messages
        if messages and messages[-1]["role"] != "assistant":
            self.request = replace(self.request, messages=[*messages, *fault.as_messages()])

    def _reseed(self) -> None:
        if (seed := self.request.options.get("seed")) is not None:
            self._set(seed=(seed * 31 + 7_919) % _SEEDS)

    def _set(self, **options: object) -> None:
        merged = {k: v for k, v in {**self.request.options, **options}.items() if v is not None}
        self.request = replace(self.request, options=merged)


async def rule_for(engine: Engine, request: Request, *, streamed: bool) -> Rule:
    if shape := await shape_of(request.options):
        if "grammar" not in engine.capabilities.options:
            return _Asked(request, shape)
        return _Steered(request, shape, engine, await engine.frame(request), streamed=streamed)
    try:
        grammar = gbnf.read(request.options["grammar"])
    except (OptionError, UnsupportedError):
        return Rule(request)  # The engine has the last word on what it can read.
    return _OwnGrammar(request, grammar, engine, await engine.frame(request))


def _written(grammar: Grammar, engine: Engine) -> str:
    return gbnf.write(grammar, byte_classes=engine.capabilities.byte_classes)


class _Asked(Rule):
    """A server that takes no grammar is given the schema, if there is one, and is then checked."""

    checks_text = True

    def __init__(self, request: Request, shape: Shape) -> None:
        super().__init__(request)
        self._set(regex=None, choices=None)
        self._shape = shape
        last = request.messages[-1] if request.messages else {}
        begun = last.get("content") if last.get("role") == "assistant" else ""
        # A reply that was cut off is finished. Other words only lead up to the shape.
        fits = isinstance(begun, str) and shape.grammar.after(begun).root
        self._begun = str(begun) if fits else ""

    def withholds(self, delta: Delta) -> bool:
        return bool(delta.content)

    def fault(self, deltas: Sequence[Delta]) -> Fault | None:
        return self._shape.fault(self._begun + "".join(delta.content for delta in deltas))


class _Steered(_Asked):
    """The engine follows our grammar."""

    def __init__(
        self, request: Request, shape: Shape, engine: Engine, frame: Frame, *, streamed: bool
    ) -> None:
        super().__init__(request, shape)
        self._engine, self._frame = engine, frame
        self._may_think = request.options.get("reasoning_format") != "none"
        self._answer = shape.grammar.after(self._begun)
        self._take_back = TakeBack(self._answer)
        self._at_once = streamed and not shape.checked and "stop" not in request.options
        self.tries = 1 if self._at_once else STEERED_TRIES
        self._set(**dict.fromkeys([*SHAPING, "reasoning_format"]))
        if engine.capabilities.tokens:
            banned = control_tokens(engine.vocab, frame)
            self._set(logit_bias={**request.options.get("logit_bias", {}), **banned} or None)
        self._use(self._answer)

    def _use(self, answer: Grammar) -> None:
        self._grammar = framed(answer, self._frame, may_think=self._may_think)
        self._set(grammar=_written(self._grammar, self._engine))

    def tidy(self, delta: Delta, earlier: Sequence[Delta]) -> Delta:
        """Some templates' parsers add or drop white space where the answer begins."""
        if not (text := delta.content) or any(each.content for each in reversed(earlier)):
            return delta
        readings = (text, text.lstrip("\n"), f" {text}", f"\n{text}")
        fitting = (each for each in readings if self._answer.after(each).root)
        return replace(delta, content=next(fitting, text))

    def withholds(self, delta: Delta) -> bool:
        return bool(delta.content) and not self._at_once

    def mark(self, trace: Trace) -> None:
        mark_ruled_out(trace, self._grammar, self._engine.vocab)

    def take_back(self, fault: Fault) -> None:
        skipped = len(self._begun)
        blame = [index - skipped for index in fault.blame if index >= skipped]
        narrower = self._take_back.without(fault.text[skipped:], blame)
        if narrower is None:
            self._reseed()
        self._use(narrower or self._answer)


class _OwnGrammar(Rule):
    """The caller's grammar holds for the answer, unless it speaks of the thought itself."""

    def __init__(self, request: Request, grammar: Grammar, engine: Engine, frame: Frame) -> None:
        super().__init__(request)
        self._engine, self._grammar = engine, grammar
        knows_frame = frame.closing and first_tag(frame.closing) in request.options["grammar"]
        if not knows_frame and "reasoning_format" not in request.options:
            self._grammar = framed(grammar, frame)
        if self._grammar is not grammar or engine.capabilities.byte_classes:
            self._set(grammar=_written(self._grammar, engine))

    def mark(self, trace: Trace) -> None:
        mark_ruled_out(trace, self._grammar, self._engine.vocab)
