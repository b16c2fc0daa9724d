"""The engine that asks a server."""

from __future__ import annotations

import json
import math
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from time import perf_counter
from typing import Any
from urllib.parse import urlsplit

from ...errors import EngineError, ModelError, UnsupportedError
from ...progress import Progress
from ...store.info import ModelInfo
from ...vocab import Vocab
from ..literal import Marker
from ..llamacpp.reply import openai_logprob
from ..protocol import Capabilities, Delta, Device, Finish, FinishReason, Hook, Json, Request
from .client import Client, NotFoundError
from .dialects import OPTIONS, Dialect, body_for, dialect_of

_ASSUMED_CONTEXT = 8192
_BYTES_PER_TOKEN = 3  # on the low side for prose, so that a trimmed history does fit
_TOKENS_PER_MESSAGE = 5
_TOKENS_PER_MEDIUM = 512
_REASONS: dict[str, FinishReason] = {
    "length": "length",
    "tool_calls": "tool_calls",
    "content_filter": "content_filter",
}


class Remote:
    name = "the server"
    device: Device = "remote"

    def __init__(
        self, client: Client, options: Mapping[str, Any], models: list[Json], properties: Json
    ) -> None:
        """`models` starts with the one to use. `properties` is what llama-server adds."""
        model = models[0]
        self._client = client
        self._model = str(model["id"])
        self._dialect = dialect_of(model)
        self.vocab = Vocab([])
        self.notices: list[str] = []
        stated = _mapping(properties, "default_generation_settings").get("n_ctx")
        stated = stated or model.get("max_model_len") or model.get("context_length")
        self.n_ctx = options.get("n_ctx") or _count(stated)
        if not self.n_ctx:
            self.n_ctx = _ASSUMED_CONTEXT
            self.notices.append(
                f"The server does not state its context size, so chats are trimmed to "
                f"{_ASSUMED_CONTEXT:,} tokens. Set n_ctx to change that."
            )
        meta, modalities = _mapping(model, "meta"), _mapping(properties, "modalities")
        stem = self._model.rpartition("/")[2].removesuffix(".gguf")
        self.info = ModelInfo(
            name=f"{stem} at {urlsplit(client.url).netloc}",
            parameters=_count(meta.get("n_params")),
            size=_count(meta.get("size")),
            n_ctx_train=_count(meta.get("n_ctx_train")),
        )
        self.capabilities = Capabilities(
            options=OPTIONS[self._dialect],
            local=False,
            continuation=self._dialect != "openai",
            generation=not options.get("embeddings"),
            embeddings=bool(options.get("embeddings")),
            # A server that does not say gets to refuse for itself.
            images=bool(modalities.get("vision", True)),
            audio=bool(modalities.get("audio", True)),
        )
        names = [str(each["id"]) for each in models]
        self.report: Json = {"url": client.url, "server": self._dialect, "models": names}

    @classmethod
    async def connect(cls, client: Client, options: Mapping[str, Any]) -> Remote:
        models = await _list_models(client, options.get("remote_model"))
        properties: Json = {}
        if dialect_of(models[0]) == "llama-server":
            with suppress(NotFoundError):
                properties = await client.look_up(f"{client.url.removesuffix('/v1')}/props")
        return cls(client, options, models, properties)

    async def generate(
        self, request: Request, hook: Hook | None
    ) -> AsyncGenerator[Progress | Delta | Finish, None]:
        path = "completions" if request.messages is None else "chat/completions"
        if request.messages and request.options.get("literal_text"):
            request = replace(request, messages=Marker(None).messages(request.messages))
        body = body_for(request, self._dialect) | {"model": self._model}
        reply = _Reply(self._dialect, request.options.get("top_logprobs", 0))
        async with aclosing(self._client.stream(f"{self._client.url}/{path}", body)) as chunks:
            async for chunk in chunks:
                try:
                    delta = reply.read(chunk)
                except (AttributeError, LookupError, TypeError):
                    raise EngineError(
                        f"The server sent {chunk!r:.200}, which is not a chunk of the OpenAI API."
                    ) from None
                if delta:
                    yield delta
        if reply.reason is None:
            raise self._client.dropped()
        yield reply.finish(estimated_prompt=await self.count_tokens(request))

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

    async def embed(self, text: str, *, normalize: bool) -> tuple[list[Any], int]:
        if not normalize:
            raise UnsupportedError("A server's embeddings are normalised. Drop normalize=False.")
        body = {"model": self._model, "input": text, "encoding_format": "float"}
        answer = await self._client.call(f"{self._client.url}/embeddings", body)
        try:
            vector = answer["data"][0]["embedding"]
            length = math.hypot(*vector) or 1.0
        except (LookupError, TypeError):
            raise EngineError(f"The server sent no embedding, but {answer!r:.200}.") from None
        tokens = _count(_mapping(answer, "usage").get("prompt_tokens"))
        return [value / length for value in vector], tokens

    async def tokenize(self, text: str, *, add_bos: bool, special: bool) -> list[int]:
        raise UnsupportedError("A server does not share its tokenizer.")

    async def rerank(self, query: str, document: str) -> tuple[float, int]:
        raise UnsupportedError("Reranking is not part of the OpenAI API.")

    async def close(self) -> None:
        """Nothing stays open between requests."""


class _Reply:
    """Reads a stream's chunks, and keeps what they say about the whole reply."""

    def __init__(self, dialect: Dialect, alternatives: int) -> None:
        self.reason: FinishReason | None = None
        self._dialect = dialect
        self._alternatives = alternatives
        self._call_ids: list[object] = []
        self._usage: Json = {}
        self._timings: Json = {}
        self._deltas = 0
        self._started = self._first_delta = perf_counter()

    def read(self, chunk: Json) -> Delta | None:
        self._usage = _mapping(chunk, "usage") or self._usage
        self._timings = _mapping(chunk, "timings") or self._timings
        choice = (chunk.get("choices") or [{}])[0]
        if reason := choice.get("finish_reason"):
            self.reason = _REASONS.get(reason, "stop")
        part = choice.get("delta") or {"content": choice.get("text")}
        logprobs = _logprobs(choice.get("logprobs") or {})
        if self._dialect == "llama-server":
            logprobs = tuple(openai_logprob(entry, self._alternatives) for entry in logprobs)
        delta = Delta(
            content="".join(part.get("content") or part.get("refusal") or ""),
            reasoning="".join(part.get("reasoning_content") or part.get("reasoning") or ""),
            tool_calls=tuple(map(self._numbered, part.get("tool_calls") or ())),
            logprobs=logprobs,
        )
        if delta == Delta():
            return None
        if not self._deltas:
            self._first_delta = perf_counter()
        self._deltas += 1
        return delta

    def _numbered(self, fragment: Json) -> Json:
        """Some servers give a tool call no index. There, a new id begins the next call."""
        if isinstance(fragment.get("index"), int):
            return fragment
        call_id = fragment.get("id")
        if not self._call_ids or (call_id and call_id not in self._call_ids):
            self._call_ids.append(call_id)
        index = self._call_ids.index(call_id) if call_id else len(self._call_ids) - 1
        return fragment | {"index": index}

    def finish(self, *, estimated_prompt: int) -> Finish:
        """The server's own figures where it gives them, and else what was seen from here."""
        usage, timings = self._usage, self._timings
        cached = _mapping(usage, "prompt_tokens_details").get("cached_tokens")
        return Finish(
            reason=self.reason or "stop",
            prompt_tokens=_count(usage.get("prompt_tokens")) or estimated_prompt,
            cached_tokens=_count(cached or timings.get("cache_n")),
            completion_tokens=_count(usage.get("completion_tokens")) or self._deltas,
            prompt_ms=_number(timings.get("prompt_ms"))
            or (self._first_delta - self._started) * 1000,
            completion_ms=_number(timings.get("predicted_ms"))
            or (perf_counter() - self._first_delta) * 1000,
            drafted_tokens=_count(timings.get("draft_n")),
            accepted_drafts=_count(timings.get("draft_n_accepted")),
        )


async def _list_models(client: Client, wanted: str | None) -> list[Json]:
    """The server's models, with the one to use first."""
    try:
        listed = (await client.look_up(f"{client.url}/models")).get("data")
    except NotFoundError:
        if not wanted:
            raise
        listed = None
    entries = listed if isinstance(listed, list) else []
    models = [entry for entry in entries if isinstance(entry, dict) and entry.get("id")]
    if not models:
        if not wanted:
            raise ModelError(f"{client.url} lists no model. Name one with remote_model.")
        return [{"id": wanted}]
    names = [str(model["id"]) for model in models]
    if wanted and wanted not in names:
        raise ModelError(
            f"{client.url} has no model {wanted!r}. It offers {', '.join(names[:20])}"
            f"{' and more' if len(names) > 20 else ''}."
        )
    return sorted(models, key=lambda model: model["id"] != wanted)


def _logprobs(given: Json) -> tuple[Json, ...]:
    """Chat's entries as they are, or the parallel lists of the older endpoint in that shape."""
    if "tokens" not in given:
        return tuple(given.get("content") or ())

    def entry(token: str, logprob: float) -> Json:
        return {"token": token, "logprob": logprob, "bytes": list(token.encode(errors="replace"))}

    tops = given.get("top_logprobs") or [None] * len(given["tokens"])
    return tuple(
        entry(token, logprob) | {"top_logprobs": [entry(*pair) for pair in (top or {}).items()]}
        for token, logprob, top in zip(given["tokens"], given["token_logprobs"], tops, strict=False)
    )


def _estimate(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)


def _mapping(parent: Json, key: str) -> Json:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else 0.0


def _count(value: object) -> int:
    return int(_number(value))
