"""Generates one reply under processors: prefix, stopping, rewinding and recording."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from time import perf_counter

from ..engines.protocol import Delta, Engine, Finish, GrammarDeadEnd, Request
from ..errors import OptionError
from ..progress import Progress
from ..vocab import Vocab
from .contract import Processor, StoppingCriterion
from .hooks import ReplyHook, StepHook
from .outlet import Outlet
from .registry import flatten
from .trace import Trace

# Under these the engine refuses an end token at most places.
_CONSTRAINTS = ("grammar", "response_format", "tools")


def step_hook(processors: Sequence[Processor], vocab: Vocab | None = None) -> StepHook:
    """A hook for `forward_tokens_and_sample`. Only its `reset()` resets the processors."""
    return StepHook(flatten(processors, "logits_processor"), vocab)


async def steer(
    engine: Engine,
    request: Request,
    *,
    processors: Sequence[Processor] | None = None,
    stopping_criteria: StoppingCriterion | Sequence[StoppingCriterion] | None = None,
    trace: Trace | None = None,
    prefix_tokens: Sequence[int] | None = None,
) -> AsyncGenerator[Progress | Delta | Finish, None]:
    """`engine.generate`, with the text of `prefix_tokens` first and nothing that was rewound."""
    vocab = engine.vocab
    prefix = vocab.check(() if prefix_tokens is None else prefix_tokens)
    if trace is not None and not isinstance(trace, Trace):
        raise OptionError(f"trace takes a llamatab.processors.Trace(), not {trace!r:.60}.")
    hook = ReplyHook(
        vocab,
        flatten(processors or (), "logits_processor"),
        flatten(stopping_criteria or (), "stopping_criteria"),
        trace,
        prefix,
    )
    outlet = Outlet(vocab)
    end_token = _end_token(request, vocab)
    first: Finish | None = None
    started = perf_counter()
    hook.start()
    try:
        while True:
            given = _skippable(engine, request, hook.reply) if outlet.is_verbatim else 0
            known = hook.reply[:given]
            hook.prepare(given, end_token)
            outlet.restart()
            outlet.add(Delta(content=vocab.decode(known), tokens=known))
            finish = None
            attempt = _continuation(request, known, free_tokens=len(prefix))
            async with aclosing(engine.generate(attempt, hook)) as events:
                async for event in events:
                    if isinstance(event, Finish):
                        finish = event
                    elif isinstance(event, Delta):
                        outlet.add(event)
                        for delta in outlet.release(hook.settled, tool_calls=not hook.backtracks):
                            yield delta
                        if (
                            end_token is None
                            and hook.cut is not None
                            and outlet.received > hook.cut
                        ):
                            break
                    elif first is None:
                        yield event
            finish = finish or Finish(reason="stop", prompt_tokens=hook.prompt_length + given)
            first = first or finish
            if not hook.rewinding:
                break
            hook.rewind()

        length = outlet.received if hook.cut is None else hook.cut
        # A forced end token has no text of its own, but it flushes what the engine withheld.
        clean = hook.cut == len(hook.reply) and end_token is not None
        for delta in outlet.release_last(outlet.received if clean else length):
            yield delta
        elapsed_ms = (perf_counter() - started) * 1000
        yield replace(
            first,
            reason=finish.reason if hook.cut is None else "stop",
            completion_tokens=max(
                (finish.completion_tokens + given if hook.cut is None else length) - len(prefix), 0
            ),
            completion_ms=(first is finish and finish.completion_ms)
            or elapsed_ms - first.prompt_ms,
        )
    except GrammarDeadEnd as error:
        if hook.narrowed_the_choice:
            raise hook.conflict() from error
        raise
    finally:
        if trace:  # The engine may have run ahead of a reader that stopped.
            kept = hook.cut if hook.cut is not None else len(hook.reply)
            del trace.steps[min(kept, max(outlet.tokens_shown, len(prefix))) :]


def _end_token(request: Request, vocab: Vocab) -> int | None:
    """A token that is sure to end the request, so that the engine finishes it as usual."""
    if (
        _constrained(request)
        or request.options.get("ignore_eos")
        or "logit_bias" in request.options
    ):
        return None
    return min(vocab.ends, default=None)


def _constrained(request: Request) -> bool:
    return any(request.options.get(name) for name in _CONSTRAINTS)


def _skippable(engine: Engine, request: Request, tokens: Sequence[int]) -> int:
    """How many of a reply's first tokens the engine can take as part of its prompt.

    That is quick, and reuses the KV cache. But the engine's grammar, its parsers and its stop
    strings see only sampled tokens, so whatever matters to them is forced token by token instead.
    """
    reasons = request.messages is not None and engine.capabilities.reasoning
    if not tokens or reasons or _constrained(request) or request.options.get("logprobs"):
        return 0
    stops = request.options.get("stop", ())
    openings = tuple(each[:n].encode() for each in stops for n in range(1, len(each) + 1))
    special = (index for index, token in enumerate(tokens) if token in engine.vocab.special)
    count = next(special, len(tokens))
    data = b"".join(engine.vocab.piece(token) for token in tokens[:count])
    while count and (
        data.endswith(openings) or data[-4:].decode(errors="replace")[-1:] == "\ufffd"
    ):
        count -= 1
        data = data.removesuffix(engine.vocab.piece(tokens[count]))
    return count


def _continuation(request: Request, known: Sequence[int], *, free_tokens: int) -> Request:
    """The request for the rest of a reply, whose first `free_tokens` are outside `max_tokens`."""
    options = dict(request.options)
    if options.get("max_tokens", 0) > 0:
        options["max_tokens"] += free_tokens - len(known)
    return replace(request, options=options, prefix=tuple(known))
