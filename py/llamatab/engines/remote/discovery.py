"""What a server has: its kind, its models, and the context that the chosen one really gets."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

from ...errors import EngineError, ModelError
from ..protocol import Json
from .client import Client, NotFoundError
from .dialects import Dialect
from .fields import count, mapping

_OWNERS: dict[str, Dialect] = {"llamacpp": "llama-server", "vllm": "vllm", "library": "ollama"}


@dataclass(frozen=True)
class Served:
    dialect: Dialect
    entry: Json
    """The chosen model, as the server lists it."""
    names: list[str]
    """All the server's models, the chosen one first."""
    n_ctx: int
    """0 if the server does not say."""
    modalities: Json


async def discover(client: Client, wanted: str | None) -> Served:
    models = await _list_models(client, wanted)
    entry, names = models[0], [str(model["id"]) for model in models]
    dialect = _OWNERS.get(str(entry.get("owned_by")), "openai")
    # Ollama gives a model's publisher as its owner, and every name a tag.
    if dialect == "openai" and all(":" in name for name in names):
        with suppress(EngineError):
            running = await client.look_up(f"{client.root}/api/ps")
            dialect = "ollama" if isinstance(running.get("models"), list) else dialect
    properties: Json = {}
    if dialect == "llama-server":
        properties = await _properties(client, names[0])
        n_ctx = mapping(properties, "default_generation_settings").get("n_ctx")
    elif dialect == "ollama":
        n_ctx = await _ollama_context(client, names[0])
    else:
        stated = ("max_model_len", "context_length", "context_window", "max_context_length")
        n_ctx = next(filter(None, map(entry.get, stated)), 0)
    return Served(dialect, entry, names, count(n_ctx), mapping(properties, "modalities"))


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
    models.sort(key=lambda model: (model["id"] != wanted, wanted not in _spellings(model)))
    if wanted and wanted not in _spellings(models[0]):
        names = [str(model["id"]) for model in models]
        raise ModelError(
            f"{client.url} has no model {wanted!r}. It offers {', '.join(names[:20])}"
            f"{' and more' if len(names) > 20 else ''}."
        )
    return models


def _spellings(model: Json) -> list[object]:
    """Ollama lists "x" as "x:latest", Gemini as "models/x", and llama-server may have aliases."""
    name, aliases = str(model["id"]), model.get("aliases")
    short = name.removesuffix(":latest").removeprefix("models/")
    return [name, short, *(aliases if isinstance(aliases, list) else ())]


async def _properties(client: Client, name: str) -> Json:
    properties: Json = {}
    with suppress(NotFoundError):
        properties = await client.look_up(f"{client.root}/props")
    if properties.get("role") == "router":
        # Only a loaded model has a context. Asking loads it, unless the router is told not to.
        with suppress(EngineError):
            return await client.call(f"{client.root}/props?{urlencode({'model': name})}")
    return properties


async def _ollama_context(client: Client, name: str) -> object:
    """Ollama picks a context as it loads a model, and silently cuts any prompt that is longer."""

    async def of_running_model() -> object:
        running = (await client.look_up(f"{client.root}/api/ps")).get("models")
        for model in running if isinstance(running, list) else ():
            if isinstance(model, dict) and model.get("name") == name:
                return model.get("context_length")
        return None

    with suppress(EngineError):
        if n_ctx := await of_running_model():
            return n_ctx
        await client.call(f"{client.root}/api/generate", {"model": name, "stream": False})
        return await of_running_model()
    return None
