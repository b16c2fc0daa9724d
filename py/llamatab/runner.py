"""Runs a model's requests one at a time, after checking them against what the engine can do."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from typing import Any

from .engines.protocol import Delta, Engine, Finish, Json, Request
from .environment import here
from .errors import EngineError, LlamatabError, OptionError, UnsupportedError
from .progress import OnProgress, Progress
from .replies import Chunker
from .stats import Stats

_SEEDS = 2**32 - 1
_MEDIA = {"image_url": "images", "input_audio": "audio"}
_REMEDIES = {
    "generation": "generate text. Load a language model, without embeddings=True",
    "tokens": "work with token ids. Use text, or a model that runs in the browser",
    "processors": (
        "run logit processors. They need a model that runs in the browser and, with the compat "
        "build, a cross-origin isolated page"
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


class Runner:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.closed = False
        self.stats = Stats()
        self.cancellations = 0
        self._lock = asyncio.Lock()

    def require(self, capability: str) -> None:
        self._check_open()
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

    def _check_open(self) -> None:
        if self.closed:
            raise LlamatabError(f"{self.engine.info.name} is closed. Load it again to use it.")

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for the requests made earlier."""
        async with self._lock:
            self._check_open()
            try:
                yield
            except EngineError:
                self._check_open()
                raise

    async def chunks(
        self,
        label: str,
        requests: Sequence[tuple[str, Request]],
        steering: Mapping[str, Any],
        on_progress: OnProgress | None,
        cancellations: int,
    ) -> AsyncGenerator[Json, None]:
        """The chunks of one call. Each request is a choice, and comes with the text to echo.

        The call is over once `self.cancellations` has passed `cancellations`.
        """
        chat = requests[0][1].messages is not None
        chunker = Chunker(label, chat=chat, choices=len(requests))
        async with self.turn():
            for echo, request in requests:
                if chunk := chunker.delta(Delta(content=echo)):
                    yield chunk
                finish, tokens = None, 0
                async with aclosing(await self._events(request, steering)) as events:
                    while finish is None and self.cancellations == cancellations:
                        self._check_open()
                        event = await anext(events)
                        if isinstance(event, Finish):
                            finish = event
                        elif isinstance(event, Delta):
                            tokens += len(event.tokens)
                            if chunk := chunker.delta(event):
                                yield chunk
                        elif on_progress:
                            on_progress(event)
                finish = finish or Finish(reason="stop", completion_tokens=tokens)
                self.stats += Stats.from_finish(finish)
                yield chunker.finish(finish)

    async def _events(
        self, request: Request, steering: Mapping[str, Any]
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        if not steering:
            return self.engine.generate(request, None)
        await require_numpy()
        from .processors.driver import steer

        return steer(self.engine, request, **steering)


def check_texts(given: object, name: str) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    texts = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, Mapping) else []
    if not texts or not all(isinstance(text, str) and text for text in texts):
        raise OptionError(f"{name} takes a non-empty string or a list of them, not {given!r:.60}.")
    return texts
