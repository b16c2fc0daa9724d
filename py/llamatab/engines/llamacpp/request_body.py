"""A checked request, as the JSON that llama-server reads and the media files beside it."""

from __future__ import annotations

import binascii
import math
from collections.abc import Mapping
from typing import Any

from ...errors import OptionError, UnsupportedError
from ...options import REQUEST_OPTIONS
from ...options.shapes import DEFAULT_SAMPLERS
from ..protocol import Json, Request

OPTIONS = frozenset(REQUEST_OPTIONS)

# These are done around the engine, or reach it in another form.
_NOT_PASSED_ON = {
    *("n", "echo", "model", "suffix", "logprobs", "top_logprobs", "reasoning"),
    *("literal_text", "ngram_draft", "response_format", "regex", "choices"),
}
_SERVER_NAMES = {
    "max_tokens": "n_predict",
    "mirostat_mode": "mirostat",
    "reasoning_budget": "reasoning_budget_tokens",
    "lora_scales": "lora",
}
# The pinned engine refuses -1 for a window, and allocates whatever size it is given.
_LONGEST_WINDOW = 2**18
# What the engine's decoders read: PNG, JPEG, GIF and BMP; WAV, MP3 and FLAC.
_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"BM")
_AUDIO_STARTS = (b"RIFF", b"ID3", b"fLaC", b"\xff")


def request_body(
    request: Request, *, media_marker: str, call_opener: str = ""
) -> tuple[Json, list[bytes]]:
    """`logit_bias` is a list of pairs. `n_probs` is at least 1, even for `top_logprobs=0`."""
    options = request.options
    body = {
        _SERVER_NAMES.get(name, name): value
        for name, value in options.items()
        if name not in _NOT_PASSED_ON
    }
    _translate_sampling(body, options)
    files: list[bytes] = []
    if request.messages is None:
        body["prompt"] = request.prompt
    else:
        body["messages"] = [_message(each, media_marker, files) for each in request.messages]
        _translate_chat(body, options)
        _force_call(body, call_opener)
    return body, files


def _translate_sampling(body: Json, options: Mapping[str, Any]) -> None:
    if options.get("logprobs"):
        # Unlike "logprobs", this name also works in a stream with tools.
        body["n_probs"] = max(options.get("top_logprobs", 0), 1)
    if biases := options.get("logit_bias"):
        body["logit_bias"] = [
            [token, False if bias == -math.inf else bias] for token, bias in biases.items()
        ]
    if "lora" in body:
        body["lora"] = [{"id": index, "scale": scale} for index, scale in enumerate(body["lora"])]
    for window in ("repeat_last_n", "dry_penalty_last_n"):
        if not 0 <= body.get(window, 0) <= _LONGEST_WINDOW:
            body[window] = _LONGEST_WINDOW
    if body.get("dry_sequence_breakers") == []:
        # An empty list is refused, so name a noncharacter, which no text holds.
        body["dry_sequence_breakers"] = ["\ufdd0"]
    if options.get("adaptive_target", -1) >= 0:
        order = options.get("samplers", DEFAULT_SAMPLERS)
        body["samplers"] = list(dict.fromkeys([*order, "adaptive_p"]))


def _translate_chat(body: Json, options: Mapping[str, Any]) -> None:
    if "reasoning" in options:
        variables = options.get("chat_template_kwargs", {})
        body["chat_template_kwargs"] = {**variables, "enable_thinking": options["reasoning"]}
    choice = options.get("tool_choice")
    if isinstance(choice, dict):
        # The engine cannot be told which tool to call, so it is offered only that one.
        name = choice["function"]["name"]
        body["tools"] = [tool for tool in options["tools"] if tool["function"]["name"] == name]
        body["tool_choice"] = "required"
        body.setdefault("parallel_tool_calls", False)


def _force_call(body: Json, opener: str) -> None:
    """Begin the call for the model. The engine alone lets it write any amount of prose first."""
    forced = body.get("tool_choice") == "required"
    if forced and opener and body["messages"][-1]["role"] != "assistant":
        body["messages"].append({"role": "assistant", "content": opener})


def _message(message: Json, media_marker: str, files: list[bytes]) -> Json:
    if not isinstance(message.get("content"), list):
        return message
    parts = []
    for part in message["content"]:
        if part["type"] == "text":
            parts.append(part)
        else:
            files.append(_media_file(part))
            parts.append({"type": "text", "text": media_marker})
    return {**message, "content": parts}


def _media_file(part: Json) -> bytes:
    if part["type"] == "input_audio":
        sound = _decode(part["input_audio"]["data"], "sound")
        if not sound.startswith(_AUDIO_STARTS):
            raise UnsupportedError("llama.cpp reads WAV, MP3 and FLAC. Convert this sound first.")
        return sound
    url = part["image_url"]["url"]
    header, _, data = url.partition(",")
    if not (header.startswith("data:") and header.endswith(";base64")):
        raise UnsupportedError(
            f"llamatab does not fetch images ({url:.60}). Pass a base64 data: URL, "
            'or {"type": "image", "data": the_bytes}.'
        )
    image = _decode(data, "image")
    if not image.startswith(_IMAGE_STARTS):
        raise UnsupportedError("llama.cpp reads PNG, JPEG, GIF and BMP. Convert this image first.")
    return image


def _decode(data: str, what: str) -> bytes:
    try:
        return binascii.a2b_base64(data)
    except ValueError as error:
        raise OptionError(f"The {what} is not valid base64 ({error}). Encode it again.") from None
