"""What each kind of server takes beyond OpenAI's own fields.

A server ignores fields that it does not know, so only those it is known to honour are offered.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from ...errors import UnsupportedError
from ..llamacpp import request_body as llama_server
from ..protocol import Json, Request

Dialect = Literal["openai", "vllm", "llama-server"]

_DONE_BY_MODEL = frozenset({"n", "echo", "model", "literal_text"})
_OPENAI = _DONE_BY_MODEL | {
    *("temperature", "top_p", "max_tokens", "seed", "stop", "logit_bias"),
    *("presence_penalty", "frequency_penalty", "logprobs", "top_logprobs", "response_format"),
    *("tools", "tool_choice", "parallel_tool_calls", "reasoning_effort"),
}
_VLLM = {"top_k", "min_p", "repeat_penalty", "ignore_eos", "chat_template_kwargs", "reasoning"}
OPTIONS: dict[Dialect, frozenset[str]] = {
    "openai": _OPENAI,
    "vllm": _OPENAI | _VLLM,
    "llama-server": llama_server.OPTIONS - {"suffix"},
}


def dialect_of(model: Json) -> Dialect:
    """Tell the kind of server from its entry for a model."""
    owners: dict[str, Dialect] = {"llamacpp": "llama-server", "vllm": "vllm"}
    return owners.get(str(model.get("owned_by")), "openai")


def body_for(request: Request, dialect: Dialect) -> Json:
    if dialect == "llama-server":
        # Media stay inside the messages here, where the engine in the tab takes them as files.
        bare = request if request.messages is None else replace(request, messages=[])
        body = llama_server.request_body(bare, media_marker="")[0]
    else:
        body = _openai_body(request, dialect)
    asked = (
        {"prompt": request.prompt} if request.messages is None else {"messages": request.messages}
    )
    return body | asked | {"stream": True, "stream_options": {"include_usage": True}}


def _openai_body(request: Request, dialect: Dialect) -> Json:
    body = {name: value for name, value in request.options.items() if name not in _DONE_BY_MODEL}
    if biases := body.get("logit_bias"):
        body["logit_bias"] = {str(token): max(-100, min(b, 100)) for token, b in biases.items()}
    if "repeat_penalty" in body:
        body["repetition_penalty"] = body.pop("repeat_penalty")
    if "reasoning" in body:
        variables = body.get("chat_template_kwargs", {})
        body["chat_template_kwargs"] = {**variables, "enable_thinking": body.pop("reasoning")}
    if request.messages is None:
        # The older endpoint takes a count in place of the switch.
        count = body.pop("top_logprobs", 0)
        if body.pop("logprobs", False):
            body["logprobs"] = count
    elif request.messages[-1]["role"] == "assistant":
        if dialect == "openai":
            raise UnsupportedError(
                "This server is not known to continue a reply. End with a user's message."
            )
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    return body
