"""The web-llm engine: web-llm computes logits on the GPU, and the rest of the loop is here."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncGenerator, Awaitable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ...errors import ContextOverflowError, EngineError, OptionError, UnsupportedError
from ...platform.engines import WebLlmError
from ...progress import OnProgress, Progress
from ..literal import Marker, control_spellings
from ..protocol import (
    Advance,
    Branch,
    Capabilities,
    Delta,
    Device,
    Finish,
    FinishReason,
    Frame,
    Hook,
    Json,
    Request,
    shared_length,
)
from . import template
from .loading import Plan
from .sampler import DEFAULTS, Sampler, logprob_entry
from .text import ReplyText
from .tokens import build_vocab

if TYPE_CHECKING:
    from ...browser.webllm import Runtime

T = TypeVar("T")

_OPTIONS = frozenset(DEFAULTS) | {
    *("max_tokens", "stop", "logprobs", "top_logprobs", "cache_prompt", "n", "echo", "model"),
    *("response_format", "regex", "choices", "grammar", "reasoning", "literal_text"),
}
_USE_THE_CPU = "To go on with the CPU, choose a GGUF model."


class WebLlm:
    name = "web-llm"
    device: Device = "webgpu"
    has_room = True
    free_branches = sys.maxsize

    def __init__(self, plan: Plan, runtime: Runtime, added: Sequence[Json]) -> None:
        self._plan = plan
        self.runtime = runtime
        config = runtime.config
        self._template = config["conv_template"] | (config.get("conv_config") or {})
        self._start_tokens = list(self._template.get("system_prefix_token_ids") or ())
        self._thinks = any(token["content"] == "<think>" for token in added)
        self._thinks |= template.opens_thought(self._template)
        self.capabilities = Capabilities(
            options=_OPTIONS,
            tokens=True,
            processors=True,
            byte_classes=True,
            sequences=True,
            reasoning=self._thinks,
        )
        self._evaluated: list[int] = []
        self._evaluating, self._branching = asyncio.Lock(), asyncio.Lock()
        self._work: asyncio.Future[Any] | None = None
        self._closed = False
        self.vocab = build_vocab(runtime.token_names(), added, config)
        self._scores = np.empty(len(self.vocab), np.float32)
        self.n_ctx = plan.n_ctx
        example = "".join(template.render(self._template, [{"role": "user", "content": "{user}"}]))
        self.info = replace(plan.info, chat_template=example)
        self.notices = list(plan.notices)
        self.report: Json = {"adapter": plan.adapter.name, "n_batch": runtime.chunk_size}

    @classmethod
    async def start(cls, plan: Plan, on_progress: OnProgress | None) -> WebLlm:
        runtime = await plan.load(on_progress)
        try:
            file = await plan.tokenizer_file()
            return cls(plan, runtime, await runtime.added_tokens(file) if file else [])
        except BaseException:
            await runtime.close()
            raise

    async def generate(
        self, request: Request, hook: Hook | None
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        await self._ready()
        runtime = self.runtime
        try:
            async with aclosing(self._generate(request, hook)) as events:
                async for event in events:
                    yield event
                    # The reader may have called `tokenize`, which reloads after a loss.
                    if runtime.lost and not isinstance(event, Finish):
                        raise WebLlmError("DeviceLostError", "")
        except WebLlmError as error:
            raise self._failure(runtime, error) from None

    def _failure(self, runtime: Runtime, error: WebLlmError) -> EngineError:
        self._evaluated = []
        if runtime.lost:
            return EngineError(
                "The GPU device was lost, often for want of memory. The next request loads "
                f"{self.info.name} again. {_USE_THE_CPU}"
            )
        return EngineError(f"web-llm failed: {error}. {_USE_THE_CPU}")

    async def _generate(
        self, request: Request, hook: Hook | None
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        options, started = request.options, perf_counter()
        prompt, thinking = await self._prompt(request)
        tokens = [*prompt, *request.prefix]
        if len(tokens) >= self.n_ctx:
            raise ContextOverflowError(
                f"The prompt has {len(tokens):,} tokens, and the context holds {self.n_ctx:,}, "
                "the reply included. Shorten it, or load with a larger n_ctx."
            )
        sampler = Sampler(options, self.vocab)
        text = self._reply_text(request, thinking=thinking)
        constrained = await self._start_grammar(request)
        if not options.get("cache_prompt", True):
            self._evaluated = []
        done = cached = shared_length(self._evaluated, tokens[:-1])
        yield Progress("prefill", done, len(tokens))
        while done < len(tokens):
            done, evaluated, logits = await self._advance(tokens, len(tokens) - 1)
            cached = min(cached, done - evaluated)
            yield Progress("prefill", done, len(tokens))
        prefilled = perf_counter()
        if hook:
            hook.begin(prompt)

        limit = min(options.get("max_tokens", self.n_ctx), self.n_ctx - len(tokens))
        reason: FinishReason = "length"
        hidden = self.vocab.special - self.vocab.controls_in(options.get("stop", ()))
        for count in range(1, limit + 1):
            while done < len(tokens):
                done, _, logits = await self._advance(tokens, len(tokens) - 1)
            raw = logits[0].copy() if options.get("logprobs") else None
            token = await self._choose(logits[0], sampler, hook, tokens, constrained=constrained)
            tokens.append(token)
            ended = token in self.vocab.ends
            piece = b"" if token in hidden else self.vocab.piece(token)
            reasoning, content = text.feed(piece, final=ended or count == limit)
            top = options.get("top_logprobs", 0)
            logprobs = () if raw is None else (logprob_entry(raw, token, top, self.vocab),)
            yield Delta(content=content, reasoning=reasoning, logprobs=logprobs, tokens=[token])
            if ended or text.stopped:
                reason = "stop"
                break
        yield Finish(
            reason=reason,
            prompt_tokens=len(prompt),
            cached_tokens=min(cached, len(prompt)),
            completion_tokens=len(tokens) - len(prompt) - len(request.prefix),
            prompt_ms=(prefilled - started) * 1000,
            completion_ms=(perf_counter() - prefilled) * 1000,
        )

    async def _choose(
        self,
        scores: Any,
        sampler: Sampler,
        hook: Hook | None,
        history: list[int],
        *,
        constrained: bool,
    ) -> int:
        if hook:
            await hook.apply_async(scores)
        if constrained:
            mask = np.frombuffer(await self._finish(self.runtime.grammar_mask()), np.uint8)
            scores[np.unpackbits(mask, count=len(scores), bitorder="little") == 0] = -np.inf
        token = sampler.sample(scores, history)
        if constrained:
            self.runtime.grammar_accept(token)
        if hook:
            hook.accept(token)
        return token

    async def _prompt(self, request: Request) -> tuple[list[int], bool]:
        """The prompt's tokens, and whether the template has begun a thought for the model."""
        encoded, thinking = [], False
        if (messages := request.messages) is not None:
            literal = request.options.get("literal_text")
            marked = self._marker.messages(messages) if literal else messages
            parts = template.render(self._template, marked)
            if messages[-1]["role"] != "assistant":
                thinking = template.opens_thought(self._template)
                if self._thinks and request.options.get("reasoning") is False:
                    parts.append(template.END_THOUGHT if thinking else template.NO_THOUGHT)
                    thinking = False
            encoded = [await self._encode(part, marked=bool(literal)) for part in parts]
        elif isinstance(request.prompt, str):
            encoded = [self.runtime.encode(request.prompt)]
        else:
            return list(request.prompt or ()), False
        if not (tokens := self._start_tokens + [token for part in encoded for token in part]):
            raise OptionError("The prompt is empty, and this model has no token to start from.")
        return tokens, thinking

    @cached_property
    def _marker(self) -> Marker:
        return Marker(control_spellings(self.vocab))

    async def _encode(self, text: str, *, marked: bool) -> list[int]:
        """Tokenize, and then again without its marks each stretch between control tokens."""
        tokens = self.runtime.encode(text)
        if not marked or self._marker.unmark(text) == text:
            return tokens
        exact = []
        for is_control, group in groupby(tokens, self.vocab.special.__contains__):
            run = list(group)
            seen = self.vocab.decode(run)
            if not is_control and (wanted := self._marker.unmark(seen)) != seen:
                # SentencePiece adds a space in front, which `seen` has already.
                for attempt in (wanted, wanted.removeprefix(" ")):
                    plain = await self._encode_plain(attempt)
                    names = map(self.vocab.__getitem__, plain)
                    if self.vocab.decode(plain) == wanted and self._marker.is_plain(names):
                        run = plain
                        break
            exact += run
        return exact

    async def _encode_plain(self, text: str) -> list[int]:
        tokens = self.runtime.encode(text)
        has_control = not self.vocab.special.isdisjoint(tokens)
        if has_control and (file := await self._plan.tokenizer_file()):
            return await self.runtime.encode_plain(text, file)
        return tokens

    def _reply_text(self, request: Request, *, thinking: bool) -> ReplyText:
        chat = request.messages is not None
        stops = [*request.options.get("stop", ())]
        if chat and not request.options.get("ignore_eos"):
            stops += filter(None, self._template.get("stop_str", ()))
        visible = (token for token in request.prefix if token not in self.vocab.special)
        prefix = b"<think>" * thinking + b"".join(map(self.vocab.piece, visible))
        return ReplyText(stops, thoughts=chat and self._thinks, prefix=prefix)

    async def frame(self, request: Request) -> Frame:
        begun = not request.messages or request.messages[-1]["role"] == "assistant"
        if begun or not self._thinks or request.options.get("reasoning") is False:
            return Frame()
        if template.opens_thought(self._template):
            return Frame(closing=template.END_THOUGHT.lstrip(), direct=None)
        return Frame(opening="<think>", closing=template.END_THOUGHT.lstrip())

    async def _start_grammar(self, request: Request) -> bool:
        if not (grammar := request.options.get("grammar")):
            return False
        try:
            await self._finish(self.runtime.start_grammar({"type": "grammar", "grammar": grammar}))
        except WebLlmError as error:
            raise OptionError(
                f"web-llm cannot use this grammar ({error}). Check its syntax; the browser's "
                "console has the parser's own words."
            ) from None
        if not all(map(self.runtime.grammar_accept, request.prefix)):
            raise OptionError("The reply's first tokens break its grammar or JSON schema.")
        return True

    async def advance(self, tokens: Sequence[int], first: int) -> Advance:
        """All the way to `first`, or two long sequences would undo each other's chunks for ever."""
        async with self._branching:
            await self._ready()
            runtime, evaluated = self.runtime, 0
            try:
                while not len((step := await self._advance(list(tokens), first)).logits):
                    evaluated += step.evaluated
            except WebLlmError as error:
                raise self._failure(runtime, error) from None
            return step._replace(evaluated=evaluated + step.evaluated)

    async def _advance(self, tokens: list[int], first: int) -> Advance:
        """Evaluate a chunk. There is one cache, so replies and sequences take turns with it."""
        async with self._evaluating:
            await self._idle()
            start = self._reuse(tokens[:first])
            end = min(first + 1, start + self.runtime.chunk_size)
            await self._forward(tokens[start:end])
            if not np.isfinite(self._scores.max()):
                self._evaluated = []
                raise EngineError(
                    "The GPU gave logits that are not numbers, as some do with 16-bit floats. "
                    f"Try the model's q4f32 variant. {_USE_THE_CPU}"
                )
            return Advance(end, end - start, self._scores[None][: end > first].copy())

    def _reuse(self, tokens: Sequence[int]) -> int:
        """Cut the KV cache back to what `tokens` starts with."""
        shared = shared_length(self._evaluated, tokens)
        surplus = len(self._evaluated) - shared
        if not shared or (surplus and not self.runtime.drop(surplus)):
            shared = 0
            self.runtime.clear()
        del self._evaluated[shared:]
        return shared

    async def _forward(self, tokens: Sequence[int]) -> None:
        async def evaluate() -> None:
            evaluated, self._evaluated = self._evaluated, []  # Unknown, should this fail.
            await self.runtime.forward(tokens, self._scores)
            evaluated += tokens
            self._evaluated = evaluated

        await self._finish(evaluate())

    async def _finish(self, work: Awaitable[T]) -> T:
        """Await work that must not be left half done. If cancelled, the next request waits."""
        self._work = future = asyncio.ensure_future(work)
        future.add_done_callback(lambda done: done.exception())
        return await asyncio.shield(future)

    async def _idle(self) -> None:
        while self._work and not self._work.done():
            await asyncio.wait([self._work])

    async def _ready(self) -> None:
        await self._idle()
        if self.runtime.lost and not self._closed:
            await self._finish(self._reload())

    async def _reload(self) -> None:
        lost, self.runtime = self.runtime, await self._plan.load(None)
        self._evaluated = []
        self.notices.append(f"The GPU device was lost, so {self.info.name} was loaded again.")
        await lost.close()

    async def tokenize(self, text: str, *, add_bos: bool, special: bool) -> list[int]:
        await self._ready()
        tokens = self.runtime.encode(text) if special else await self._encode_plain(text)
        return self._start_tokens + tokens if add_bos else tokens

    async def count_tokens(self, request: Request) -> int:
        await self._ready()
        return len((await self._prompt(request))[0])

    async def prompt_tokens(self, request: Request) -> list[int]:
        await self._ready()
        return (await self._prompt(request))[0]

    async def make_room(self) -> None:
        pass

    def open_branch(self) -> Branch:
        return _Branch(self)

    def batch_width(self, request: Request) -> int:
        return 1

    async def embed(self, text: str, *, normalize: bool) -> tuple[list[Any], int]:
        raise UnsupportedError("Embeddings need a GGUF model.")

    async def rerank(self, query: str, document: str) -> tuple[float, int]:
        raise UnsupportedError("Reranking needs a GGUF model.")

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await self._idle()
            await self.runtime.close()


class _Branch:
    """It holds nothing: the engine's cache keeps the tokens that were evaluated last."""

    def __init__(self, engine: WebLlm) -> None:
        self._engine = engine

    async def advance(self, tokens: Sequence[int], first: int) -> Advance:
        return await self._engine.advance(tokens, first)

    def fork(self) -> Branch:
        return self

    def keep(self, length: int) -> None:
        pass

    def close(self) -> None:
        pass
