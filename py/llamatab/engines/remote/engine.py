"""The engine that asks a server."""

from __future__ import annotations

import json
import math
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from ...errors import EngineError, UnsupportedError
from ...progress import Progress
from ...store.info import ModelInfo
from ...vocab import Vocab
from ..framing import probe_frame
from ..literal import Marker
from ..protocol import Capabilities, Delta, Device, Finish, Frame, Hook, Json, Request
from .client import Client, LimitNameError
from .dialects import CONTINUING, OPTIONS, Habits, body_for
from .discovery import Served, discover
from .fields import count, mapping
from .reply import Reply

_ASSUMED_CONTEXT = 8192
_OLLAMA_CONTEXT = 4096  # the least of its defaults
_BYTES_PER_TOKEN = 3  # on the low side for prose, so that a trimmed history does fit
_TOKENS_PER_MESSAGE = 5
_TOKENS_PER_MEDIUM = 512


class Remote:
    name = "the server"
    device: Device = "remote"

    def __init__(self, client: Client, options: Mapping[str, Any], served: Served) -> None:
        self._client = client
        self._model = served.names[0]
        self._dialect = served.dialect
        self._habits = Habits()
        self.vocab = Vocab([])
        self.notices: list[str] = []
        self._stated_context = served.n_ctx
        self.n_ctx = options.get("n_ctx") or served.n_ctx
        if not self.n_ctx:
            self.n_ctx = _OLLAMA_CONTEXT if served.dialect == "ollama" else _ASSUMED_CONTEXT
            self.notices.append(
                f"The server does not state its context size, so chats are trimmed to "
                f"{self.n_ctx:,} tokens. Set n_ctx to change that."
            )
        elif self.n_ctx > served.n_ctx > 0:
            self.notices.append(
                f"The context size is set to {self.n_ctx:,} tokens, but the server holds only "
                f"{served.n_ctx:,}. Raise it on the server, or longer chats will fail or be cut."
            )
        meta, modalities = mapping(served.entry, "meta"), served.modalities
        stem = self._model.rpartition("/")[2].removesuffix(".gguf")
        self.info = ModelInfo(
            name=f"{stem} at {urlsplit(client.url).netloc}",
            parameters=count(meta.get("n_params")),
            size=count(meta.get("size")),
            n_ctx_train=count(meta.get("n_ctx_train")),
        )
        self.capabilities = Capabilities(
            options=OPTIONS[self._dialect],
            local=False,
            continuation=self._dialect in CONTINUING,
            generation=not options.get("embeddings"),
            embeddings=bool(options.get("embeddings")),
            # A server that does not say gets to refuse for itself.
            images=bool(modalities.get("vision", True)),
            audio=bool(modalities.get("audio", True)),
        )
        self.report: Json = {"url": client.url, "server": self._dialect, "models": served.names}

    @classmethod
    async def connect(cls, client: Client, options: Mapping[str, Any]) -> Remote:
        return cls(client, options, await discover(client, options.get("remote_model")))

    async def generate(
        self, request: Request, hook: Hook | None
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        if request.messages is None:
            request = await self._with_limit(request)
        elif request.options.get("literal_text"):
            request = replace(request, messages=Marker(None).messages(request.messages))
        reply = Reply(self._dialect, request.options.get("top_logprobs", 0))
        async with aclosing(self._chunks(request)) as chunks:
            async for chunk in chunks:
                try:
                    delta = reply.read(chunk)
                except (AttributeError, LookupError, TypeError):
                    raise self._client.unexpected(chunk, "a chunk of the OpenAI API") from None
                self._habits.reasoning_field = reply.reasoning_field or self._habits.reasoning_field
                if delta:
                    yield delta
        if reply.reason is None:
            raise self._client.dropped()
        yield reply.finish(estimated_prompt=await self.count_tokens(request))

    async def _chunks(self, request: Request) -> AsyncGenerator[Json, None]:
        url = f"{self._client.url}/{'chat/' if request.messages else ''}completions"
        while True:
            body = body_for(request, self._dialect, self._habits) | {"model": self._model}
            try:
                async with aclosing(self._client.stream(url, body)) as chunks:
                    async for chunk in chunks:
                        yield chunk
                return
            except LimitNameError:
                if "max_tokens" not in body or request.messages is None:
                    raise
                self._habits.limit_field = "max_completion_tokens"

    async def _with_limit(self, request: Request) -> Request:
        """vLLM ends a raw completion after 16 tokens, unless it gets a limit that fits."""
        if "max_tokens" in request.options or self._dialect != "vllm" or not self._stated_context:
            return request
        used = len(str(request.prompt).encode()) + _TOKENS_PER_MESSAGE  # a byte a token at worst
        with suppress(EngineError):
            asked = {"model": self._model, "prompt": request.prompt}
            answer = await self._client.call(f"{self._client.root}/tokenize", asked)
            used = count(answer.get("count")) or used
        if (room := self._stated_context - used) < 1:
            return request
        return replace(request, options={**request.options, "max_tokens": room})

    async def count_tokens(self, request: Request) -> int:
        if request.messages is None:
            return _estimate(str(request.prompt))
        total = _estimate(json.dumps(request.options["tools"])) if "tools" in request.options else 0
        for message in request.messages:
            content = message.get("content") or ""
            parts = [{"text": content}] if isinstance(content, str) else content
            total += _TOKENS_PER_MESSAGE + _estimate(str(message.get("tool_calls", "")))
            total += sum(_estimate(p["text"]) if "text" in p else _TOKENS_PER_MEDIUM for p in parts)
        return total

    async def frame(self, request: Request) -> Frame:
        async def render(probe: Request) -> str:
            body = body_for(probe, self._dialect, self._habits) | {"model": self._model}
            answer = await self._client.call(f"{self._client.root}/apply-template", body)
            return str(answer.get("prompt", ""))

        return await probe_frame(request, render)

    async def embed(self, text: str, *, normalize: bool) -> tuple[list[Any], int]:
        if not normalize:
            raise UnsupportedError("A server's embeddings are normalised. Drop normalize=False.")
        body = {"model": self._model, "input": text, "encoding_format": "float"}
        answer = await self._client.call(f"{self._client.url}/embeddings", body)
        try:
            vector = answer["data"][0]["embedding"]
            length = math.hypot(*vector) or 1.0
        except (LookupError, TypeError):
            raise self._client.unexpected(answer, "an embedding") from None
        tokens = count(mapping(answer, "usage").get("prompt_tokens"))
        return [value / length for value in vector], tokens

    async def tokenize(self, text: str, *, add_bos: bool, special: bool) -> list[int]:
        raise UnsupportedError("A server does not share its tokenizer.")

    async def rerank(self, query: str, document: str) -> tuple[float, int]:
        raise UnsupportedError("Reranking is not part of the OpenAI API.")

    async def close(self) -> None:
        """Nothing stays open between requests."""


def _estimate(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)
