"""The `openai` package's client, with a model in place of the network."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING, Any

from .environment import here
from .errors import EngineError, LlamatabError, OptionError, UnsupportedError
from .model import Model

if TYPE_CHECKING:
    import httpx2
    import openai

    from .stream import Stream

# No request is sent, and this name is reserved so that it can never lead anywhere.
_BASE_URL = "http://llamatab.invalid/v1/"


def openai_client(model: Model, **options: Any) -> openai.AsyncOpenAI:
    """An `openai.AsyncOpenAI` whose chats, completions and embeddings come from `model`.

    `options`, such as `logits_processor`, go with each chat and completion that does not set them.
    """
    if not isinstance(model, Model):
        raise OptionError(
            f"openai_client takes what `await llamatab.load` gives, not {model!r:.60}."
        )
    here().require_now("openai")
    try:
        import httpx2
        import openai
    except ImportError as error:
        raise UnsupportedError(
            f"openai_client needs version 3 of the openai package ({error}). Install that, or in "
            "a page of your own use the same release of Pyodide as the site."
        ) from error

    transport = httpx2.MockTransport(partial(_respond, model, options))
    return openai.AsyncOpenAI(
        api_key="unused",
        base_url=_BASE_URL,
        http_client=httpx2.AsyncClient(transport=transport),
        max_retries=0,
    )


async def _respond(
    model: Model, options: dict[str, Any], request: httpx2.Request
) -> httpx2.Response:
    import httpx2

    try:
        reply = await _call(model, options, request)
    except LlamatabError as error:
        status = 500 if isinstance(error, EngineError) else 400
        return httpx2.Response(status, json=_described(error))
    if isinstance(reply, dict):
        # Not `json=`, which refuses the infinite logprob of a token that a processor barred.
        kind = {"Content-Type": "application/json"}
        return httpx2.Response(200, headers=kind, content=json.dumps(reply))

    class Events(httpx2.AsyncByteStream):
        def __aiter__(self) -> AsyncIterator[bytes]:
            return _events(reply)

        async def aclose(self) -> None:
            await reply.aclose()

    return httpx2.Response(200, headers={"Content-Type": "text/event-stream"}, stream=Events())


async def _call(model: Model, options: dict[str, Any], request: httpx2.Request) -> Any:
    route = request.url.path.removeprefix("/v1/")
    match request.method, route:
        case "POST", "chat/completions":
            return await model.create_chat_completion(**options | json.loads(request.content))
        case "POST", "completions":
            return await model.create_completion(**options | json.loads(request.content))
        case "POST", "embeddings":
            return await model.create_embedding(**json.loads(request.content))
        case "GET", "models":
            entry = {"id": model.name, "object": "model", "created": 0, "owned_by": "llamatab"}
            return {"object": "list", "data": [entry]}
    raise UnsupportedError(
        f"llamatab does not serve {request.method} /{route}. "
        "Use chat.completions, completions, embeddings or models.list."
    )


async def _events(chunks: Stream[Any]) -> AsyncIterator[bytes]:
    try:
        async for chunk in chunks:
            yield f"data: {json.dumps(chunk)}\n\n".encode()
    except LlamatabError as error:
        yield f"data: {json.dumps(_described(error))}\n\n".encode()
    yield b"data: [DONE]\n\n"


def _described(error: LlamatabError) -> dict[str, Any]:
    return {"error": {"message": str(error), "type": type(error).__name__}}
