"""Runs a model's requests, after checking them against what the engine can do."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

from . import scoring, shapes
from .engines.protocol import Delta, Engine, Finish, Json, Request, SequenceEngine
from .environment import here
from .errors import EngineError, LlamatabError, OptionError, UnsupportedError
from .processors import sharing
from .progress import OnProgress, Progress
from .replies import Chunker
from .sequence import TokenSequence, check_length
from .stats import Stats
from .stream import Stream
from .turns import Ticket, Turns

Events = AsyncGenerator[Progress | Delta | Finish, None]

_SEEDS = 2**32 - 1
_MEDIA = {"image_url": "images", "input_audio": "audio"}
_REMEDIES = {
    "generation": "generate text. Load a language model, without embeddings=True",
    "tokens": "work with token ids. Use text, or a model that runs in the browser",
    "processors": (
        "run logit processors. They need a model that runs in the browser and, with the compat "
        "build, a cross-origin isolated page"
    ),
    "sequences": (
        "give the logits that sequences, scores and a prompt's logprobs need. Use a language "
        "model that runs in the browser"
    ),
    "images": "read images. Load a vision model with its projector (mmproj=)",
    "audio": "hear audio. Load an audio model with its projector (mmproj=)",
    "embeddings": "make embeddings. Load an embedding model with embeddings=True",
    "rerank": 'rerank. Load a reranking model with pooling_type="rank"',
}


async def require_numpy() -> None:
    if "numpy" not in sys.modules:
        await here().require("numpy")


def with_next_seed(request: Request, step: int) -> Request:
    """The same request, but not the same random numbers."""
    if "seed" not in request.options:
        return request
    seed = (request.options["seed"] + step) % _SEEDS
    return replace(request, options={**request.options, "seed": seed})


@dataclass(frozen=True, kw_only=True)
class Choice:
    """One of the replies that a call asks for."""

    request: Request
    steering: Mapping[str, Any] = field(default_factory=dict)
    """The keyword arguments of `processors.driver.steer`, if it is needed."""
    echo: bool = False
    writes: bool = True
    """False if only the echo is wanted."""
    streamed: bool = False

    @property
    def reads_prompt(self) -> bool:
        """Whether the echo needs the prompt's tokens."""
        return self.echo and (bool(self.request.options.get("logprobs")) or not self.writes)

    @property
    def users(self) -> list[Any]:
        """The caller's objects that the reply changes or calls."""
        given = self.steering
        trace = [given["trace"]] if "trace" in given else []
        return [*given.get("processors", ()), *given.get("stopping_criteria", ()), *trace]


class Runner:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.closed = False
        self.stats = Stats()
        self.cancellations = 0
        self._turns = Turns()

    def require(self, capability: str) -> None:
        self.check_open()
        if not getattr(self.engine.capabilities, capability):
            raise UnsupportedError(
                f"{self.engine.info.name} on {self.engine.name} cannot {_REMEDIES[capability]}."
            )

    def check(self, request: Request) -> None:
        self.require("generation")
        engine = self.engine
        if refused := sorted(request.options.keys() - engine.capabilities.options):
            raise UnsupportedError(
                f"{engine.name} does not support {', '.join(refused)}. Leave that out."
            )
        if engine.capabilities.tokens:
            engine.vocab.check(request.options.get("logit_bias", ()))
        for message in request.messages or ():
            if isinstance(parts := message.get("content"), list):
                for kind in {part["type"] for part in parts} & _MEDIA.keys():
                    self.require(_MEDIA[kind])

    def check_open(self) -> None:
        if self.closed:
            raise LlamatabError(f"{self.engine.info.name} is closed. Load it again to use it.")

    @asynccontextmanager
    async def turn(self, ticket: Ticket | None = None) -> AsyncIterator[bool]:
        """Wait for the requests made earlier. Says whether others run at the same time."""
        async with ticket or self._ticket() as batched:
            with self.while_open():
                yield batched

    @contextmanager
    def while_open(self) -> Iterator[None]:
        """If the model is closed meanwhile, that is the error, and not how the engine took it."""
        self.check_open()
        try:
            yield
        except EngineError:
            self.check_open()
            raise

    def _ticket(self, choice: Choice | None = None) -> Ticket:
        if self.engine.capabilities.tokens and sharing.is_awaited_by(self.engine.vocab):
            raise UnsupportedError(
                "A processor cannot ask for a reply from the model that is waiting for it. "
                "Use model.sequence or model.score there, or a second model."
            )
        # A prompt that is being scored could not wait for room in the context, as a reply can.
        if not (choice and self.engine.capabilities.sequences) or choice.reads_prompt:
            return self._turns.take()
        engine, request = cast(SequenceEngine, self.engine), choice.request
        return self._turns.take(
            lambda: engine.batch_width(request), sharing.exclusive(choice.users)
        )

    async def sequence_engine(self) -> SequenceEngine:
        """The engine, ready to open branches."""
        self.require("sequences")
        engine = cast(SequenceEngine, self.engine)
        await require_numpy()
        if not engine.has_room:
            async with self.turn():
                await engine.make_room()
        return engine

    async def prompt_tokens(self, request: Request) -> list[int]:
        engine = await self.sequence_engine()
        if request.has_media:
            raise UnsupportedError("A sequence holds only tokens. Leave images and sound out.")
        if not isinstance(request.prompt, str | None):
            return list(request.prompt)
        with self.while_open():
            return await engine.prompt_tokens(request)

    async def sequence(self, tokens: Sequence[int]) -> TokenSequence:
        engine = await self.sequence_engine()
        check_length(len(tokens), engine.n_ctx)
        return TokenSequence(engine, engine.open_branch(), tokens, self.while_open)

    async def chunks(
        self,
        label: str,
        choices: Sequence[Choice],
        on_progress: OnProgress | None,
        cancellations: int,
    ) -> AsyncGenerator[Json, None]:
        """The chunks of one call, choice after choice, though they may be written together.

        The call is over once `self.cancellations` has passed `cancellations`.
        """
        chunker = Chunker(label, chat=choices[0].request.messages is not None, choices=len(choices))
        if choices[0].reads_prompt:
            await self.sequence_engine()  # which may need a turn of its own
        async with AsyncExitStack() as stack:
            sources: list[Events | Stream[Progress | Delta | Finish]] = []
            for choice in choices:
                ticket = self._ticket(choice)
                stack.callback(ticket.give_up)
                events = self._in_turn(choice, ticket, cancellations)
                sources.append(Stream(events) if len(choices) > 1 else events)
            for source in sources:
                stack.push_async_callback(source.aclose)
            for source in sources:
                async for event in source:
                    if isinstance(event, Finish):
                        yield chunker.finish(event)
                    elif isinstance(event, Delta):
                        if chunk := chunker.delta(event):
                            yield chunk
                    elif on_progress:
                        on_progress(event)

    async def _in_turn(self, choice: Choice, ticket: Ticket, cancellations: int) -> Events:
        async with self.turn(ticket) as batched:
            finish, tokens = None, 0
            request = replace(choice.request, batched=batched)
            guarded = shapes.is_shaped(request.options)  # Its guard ends it, with what it held.
            async with aclosing(self._events(choice, request, cancellations)) as events:
                while finish is None and (guarded or self.cancellations == cancellations):
                    self.check_open()
                    event = await anext(events)
                    if isinstance(event, Finish):
                        finish = event
                    else:
                        tokens += len(event.tokens) if isinstance(event, Delta) else 0
                        yield event
            finish = finish or Finish(reason="stop", completion_tokens=tokens)
            self.stats += Stats.from_finish(finish)
        yield finish

    async def _events(self, choice: Choice, request: Request, cancellations: int) -> Events:
        async with AsyncExitStack() as stack:
            tokens = await self.prompt_tokens(request) if choice.reads_prompt else []
            if choice.echo and request.options.get("logprobs"):
                sequence = await stack.enter_async_context(await self.sequence(tokens))
                yield await scoring.echo(sequence, request, self.engine.vocab)
                if cast(SequenceEngine, self.engine).batch_width(request) > 1:
                    request = replace(request, batched=True)  # it goes on from the sequence's cache
                else:
                    sequence.close()
            elif choice.echo and (prompt := request.prompt):
                text = prompt if isinstance(prompt, str) else self.engine.vocab.decode(prompt)
                yield Delta(content=text)
            if not choice.writes:
                yield Finish(reason="length", prompt_tokens=len(tokens))
                return
            steering = dict(choice.steering)
            own = stack.enter_context(sharing.own_copies(choice.users))
            for name in steering.keys() & {"processors", "stopping_criteria"}:
                steering[name] = list(map(own, steering[name]))
            write = partial(self._write, steering=steering)
            if shapes.is_shaped(request.options):
                from .shapes.guard import Guard

                trace = steering.get("trace")
                guard = Guard(
                    self.engine, write, lambda: self.cancellations != cancellations, trace
                )
                at_once = choice.streamed and "stopping_criteria" not in steering
                events = guard.events(request, streamed=at_once)
            else:
                events = await write(request)
            async for event in await stack.enter_async_context(aclosing(events)):
                yield event

    async def _write(self, request: Request, steering: Mapping[str, Any]) -> Events:
        if steering or request.batched:
            await require_numpy()
        if not steering:
            return self.engine.generate(request, None)
        from .processors.driver import steer

        return steer(self.engine, request, **steering)


def check_texts(given: object, name: str) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    texts = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, Mapping) else []
    if not texts or not all(isinstance(text, str) and text for text in texts):
        raise OptionError(f"{name} takes a non-empty string or a list of them, not {given!r:.60}.")
    return texts
