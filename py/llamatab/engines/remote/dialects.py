"""What each kind of server takes beyond OpenAI's own fields.

A server ignores fields that it does not know, so only those it is known to honour are offered.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from ...errors import UnsupportedError
from ..llamacpp import request_body as llama_server
from ..protocol import Json, Request

Dialect = Literal["openai", "ollama", "vllm", "llama-server"]
CONTINUING = ("vllm", "llama-server")
"""Those that can go on from a last message that is the assistant's."""

_DONE_BY_MODEL = frozenset({"n", "echo", "model", "literal_text", "regex", "choices"})
_OPENAI = _DONE_BY_MODEL | {
    *("temperature", "top_p", "max_tokens", "seed", "stop", "logit_bias"),
    *("presence_penalty", "frequency_penalty", "logprobs", "top_logprobs", "response_format"),
    *("tools", "tool_choice", "parallel_tool_calls", "reasoning_effort"),
}
_VLLM = {"top_k", "min_p", "repeat_penalty", "ignore_eos", "chat_template_kwargs", "reasoning"}
OPTIONS: dict[Dialect, frozenset[str]] = {
    "openai": _OPENAI,
    "ollama": _OPENAI - {"logit_bias", "parallel_tool_calls"},
    "vllm": _OPENAI | _VLLM,
    "llama-server": llama_server.OPTIONS - {"suffix"},
}


@dataclass
class Habits:
    """What a server has shown of itself. Its list of models does not tell these."""

    limit_field: str = "max_tokens"
    """OpenAI's reasoning models refuse this name, and others refuse or ignore the newer one."""
    reasoning_field: str | None = None


def body_for(request: Request, dialect: Dialect, habits: Habits) -> Json:
    if dialect == "llama-server":
        # Media stay inside the messages here, where the engine in the tab takes them as files.
        bare = request if request.messages is None else replace(request, messages=[])
        body = llama_server.request_body(bare, media_marker="")[0]
    else:
        body = _openai_body(request, dialect)
    if request.messages is None:
        body["prompt"] = request.prompt
    else:
        field = "reasoning_content" if dialect == "llama-server" else habits.reasoning_field
        body["messages"] = [_message(each, dialect, field) for each in request.messages]
        if "max_tokens" in body:
            body[habits.limit_field] = body.pop("max_tokens")
    return body | {"stream": True, "stream_options": {"include_usage": True}}


def _message(message: Json, dialect: Dialect, reasoning_field: str | None) -> Json:
    """Strict servers refuse a field that is not theirs. Some need a tool call's thinking back."""
    sent = dict(message)
    thinking = sent.pop("reasoning_content", None)
    if thinking and reasoning_field and (dialect != "openai" or "tool_calls" in sent):
        sent[reasoning_field] = thinking
    return sent


def _openai_body(request: Request, dialect: Dialect) -> Json:
    body = {name: value for name, value in request.options.items() if name not in _DONE_BY_MODEL}
    if biases := body.get("logit_bias"):
        body["logit_bias"] = {str(token): max(-100, min(b, 100)) for token, b in biases.items()}
    if "repeat_penalty" in body:
        body["repetition_penalty"] = body.pop("repeat_penalty")
    if "reasoning" in body:
        variables = body.get("chat_template_kwargs", {})
        body["chat_template_kwargs"] = {**variables, "enable_thinking": body.pop("reasoning")}
    if dialect == "ollama" and (choice := body.pop("tool_choice", "auto")) != "auto":
        if choice != "none":
            raise UnsupportedError('Ollama cannot force a tool call. Use tool_choice="auto".')
        body.pop("tools", None)
    if request.messages is None:
        # The older endpoint takes a count in place of the switch.
        count = body.pop("top_logprobs", 0)
        if body.pop("logprobs", False):
            body["logprobs"] = count
    elif request.messages[-1]["role"] == "assistant":
        if dialect not in CONTINUING:
            raise UnsupportedError(
                "This server is not known to continue a reply. End with a user's message."
            )
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    return body
