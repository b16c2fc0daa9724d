"""Stands between an engine and the caller, so that a reply which ends by itself is valid."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from ..engines.protocol import Delta, Engine, Finish, FinishReason, Json, Request
from ..environment import here
from ..errors import ProcessorError
from ..options.check import SHAPING
from ..options.shapes import schema_format
from ..processors import Trace
from ..progress import Progress
from ..replies import join_deltas
from .fault import Fault
from .rules import Rule, rule_for

Events = AsyncGenerator[Progress | Delta | Finish, None]


class _Try:
    def __init__(self) -> None:
        self.deltas: list[Delta] = []
        self.held: list[Delta] = []
        """Those that wait for the check."""
        self.finish = Finish(reason="length")

    @property
    def is_whole(self) -> bool:
        return self.finish.reason in ("stop", "tool_calls")


@dataclass(frozen=True)
class Guard:
    engine: Engine
    write: Callable[[Request], Awaitable[Events]]
    stopped: Callable[[], bool]
    """Once it says so, the reply ends with what it has. If that is unchecked, by "length"."""
    trace: Trace | None = None

    def events(self, request: Request, *, streamed: bool) -> Events:
        """If `streamed`, text that is sure to be valid goes out at once."""
        if request.options.keys() & SHAPING:
            return self._text(request, streamed=streamed)
        return self._calls(request)

    async def _text(self, request: Request, *, streamed: bool) -> Events:
        rule = await rule_for(self.engine, request, streamed=streamed)
        finishes: list[Finish] = []
        fault: Fault | None = None
        while True:
            this = _Try()
            async with aclosing(self._run(rule, this, fault)) as events:
                async for event in events:
                    if not fault:  # A later try's thought would repeat the first one's.
                        yield event
            finishes.append(this.finish)
            if not (fault := rule.fault(this.deltas) if this.is_whole else None):
                break
            if len(finishes) == rule.tries:
                raise fault.error()
            rule.take_back(fault)
        for delta in this.held:
            yield delta
        yield _total(finishes, this.finish)

    async def _calls(self, request: Request) -> Events:
        """Arguments that are not valid are written again, as a reply of the tool's shape."""
        await here().require("jsonschema")
        from .calls import Calls

        rule, this = Calls(request, self.engine), _Try()
        async with aclosing(self._run(rule, this, None)) as events:
            async for event in events:
                yield event
        finishes = [this.finish]
        calls = join_deltas({"tool_calls": each.tool_calls} for each in this.held).get("tool_calls")
        for function in (call["function"] for call in calls or () if this.is_whole):
            if fault := rule.fault_in(function):
                function["arguments"], finish = await self._mended(request, function, fault)
                finishes.append(finish)
        if calls and len(finishes) > 1:
            whole = tuple(call | {"index": index} for index, call in enumerate(calls))
            others = (replace(delta, tool_calls=()) for delta in this.held)
            this.held = [Delta(tool_calls=whole), *others]
        for delta in this.held:
            yield delta
        yield _total(finishes, finishes[-1] if finishes[-1].reason == "length" else this.finish)

    async def _mended(self, request: Request, function: Json, fault: Fault) -> tuple[str, Finish]:
        tools = {tool["function"]["name"]: tool["function"] for tool in request.options["tools"]}
        shape = schema_format(tools[function["name"]]["parameters"])
        options = {**request.options, "tool_choice": "none", "response_format": shape}
        messages = list(request.messages or ())
        if messages[-1]["role"] == "assistant":
            del messages[-1]
        again = replace(request, messages=messages + fault.as_messages(), options=options)
        try:
            *events, finish = [event async for event in self._text(again, streamed=False)]
        except ProcessorError as error:
            raise fault.error() from error
        assert isinstance(finish, Finish)
        if finish.reason != "stop" and not self.stopped():
            raise fault.error()
        return "".join(event.content for event in events if isinstance(event, Delta)), finish

    async def _run(self, rule: Rule, this: _Try, earlier: Fault | None) -> Events:
        """Fills in `this`, and yields what may be shown now."""
        tokens = 0
        try:
            async with aclosing(await self.write(rule.request)) as events:
                while not self.stopped():
                    if isinstance(event := await anext(events), Finish):
                        this.finish = event
                        return
                    if isinstance(event, Delta):
                        tokens += len(event.tokens)
                        this.deltas.append(event := rule.tidy(event, this.deltas))
                    if isinstance(event, Delta) and (this.held or rule.withholds(event)):
                        this.held.append(event)
                    else:
                        yield event
            reason: FinishReason = "length" if rule.checks_text or this.held else "stop"
            this.finish = Finish(reason=reason, completion_tokens=tokens)
        except ProcessorError as error:
            if earlier:  # A processor insists on the text that was taken back.
                raise earlier.error() from error
            raise
        finally:
            if isinstance(self.trace, Trace):
                rule.mark(self.trace)


def _total(tries: Sequence[Finish], last: Finish) -> Finish:
    """The first try's prompt, and the tokens and the time of them all."""
    return replace(
        tries[0],
        reason=last.reason,
        completion_tokens=sum(each.completion_tokens for each in tries),
        completion_ms=sum(each.completion_ms for each in tries),
    )
