"""Validation of chat messages, so that no engine is handed one it would choke on."""

from __future__ import annotations

import binascii
import json
from collections.abc import Mapping
from typing import Any

from ..errors import OptionError
from . import shapes
from .kinds import BadValueError, did_you_mean, plain_text
from .option import brief

Json = dict[str, Any]

_ROLES = ("system", "user", "assistant", "tool")
_TEXT_FIELDS = ("name", "tool_call_id", "reasoning_content")
_AUDIO_TYPES = {b"RIFF": "wav", b"fLaC": "flac"}
_IMAGE_TYPES = {b"\x89PN": "png", b"\xff\xd8\xff": "jpeg", b"GIF": "gif", b"RIF": "webp"}


def check_messages(messages: Any) -> list[Json]:
    """Copy `messages` into OpenAI's shape, without the keys that no template reads.

    Content is a string or a list of text, image_url and input_audio parts. It is None only
    beside tool calls. Role "developer" becomes "system".
    """
    if not isinstance(messages, list | tuple) or not messages:
        raise OptionError(
            'messages must be a list such as [{"role": "user", "content": "Hello"}], '
            f"not {brief(messages)}."
        )
    checked = []
    for index, message in enumerate(messages):
        try:
            checked.append(_message(message))
        except BadValueError as error:
            raise OptionError(f"messages[{index}] cannot be used. {error}") from None
    return checked


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise BadValueError(f"Its {what} must be text, not {brief(value)}.")
    return plain_text(value)


def _message(message: Any) -> Json:
    if not isinstance(message, Mapping):
        raise BadValueError(f"It must be a dict with a role and content, not {brief(message)}.")
    role = "system" if message.get("role") == "developer" else message.get("role")
    if role not in _ROLES:
        hint = did_you_mean(role, _ROLES)
        raise BadValueError(f"Its role must be {', '.join(_ROLES)}, not {brief(role)}. {hint}")
    content, calls = message.get("content"), message.get("tool_calls")
    checked: Json = {"role": role}
    if isinstance(content, list | tuple):
        checked["content"] = [_part(part) for part in content] or ""
    elif content is None and calls:
        checked["content"] = None
    elif content is None and message.get("reasoning_content"):
        checked["content"] = ""
    else:
        checked["content"] = _text(content, "content")
    for field in _TEXT_FIELDS:
        if message.get(field) is not None:
            checked[field] = _text(message[field], field)
    if calls:
        if role != "assistant" or not isinstance(calls, list | tuple):
            raise BadValueError("Only an assistant message has tool_calls, and they are a list.")
        checked["tool_calls"] = [_tool_call(call, index) for index, call in enumerate(calls)]
    return checked


def _tool_call(call: Any, index: int) -> Json:
    function = call.get("function") if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping):
        raise BadValueError('A tool call is {"id": ..., "function": {"name", "arguments"}}.')
    arguments = function.get("arguments") or "{}"
    if isinstance(arguments, Mapping):
        arguments = json.dumps(shapes.json_object(arguments), ensure_ascii=False)
    extra = call.get("extra_content")
    return {
        **({"extra_content": shapes.json_object(extra)} if extra else {}),
        "id": _text(call.get("id") or f"call_{index}", "tool call's id"),
        "type": "function",
        "function": {
            "name": _text(function.get("name"), "tool call's name"),
            "arguments": _text(arguments, "tool call's arguments"),
        },
    }


def _part(part: Any) -> Json:
    match part:
        case str():
            return {"type": "text", "text": plain_text(part)}
        case {"type": "text", "text": text}:
            return {"type": "text", "text": _text(text, "text part")}
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "input_audio", "input_audio": {"data": str(data)} as audio}:
            return _audio(data, _text(audio.get("format", "wav"), "audio format"))
        case {"type": "image", "data": bytes() | bytearray() | memoryview() as data}:
            subtype = _IMAGE_TYPES.get(bytes(data[:3]), "bmp")
            url = f"data:image/{subtype};base64,{_base64(data)}"
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "audio", "data": bytes() | bytearray() | memoryview() as data}:
            return _audio(_base64(data), _AUDIO_TYPES.get(bytes(data[:4]), "mp3"))
    raise BadValueError(
        'A part is {"type": "text", "text"}, {"type": "image_url", "image_url": {"url"}} or '
        f'{{"type": "input_audio", "input_audio": {{"data", "format"}}}}, not {brief(part)}.'
    )


def _audio(data: str, audio_format: str) -> Json:
    return {"type": "input_audio", "input_audio": {"data": data, "format": audio_format}}


def _base64(data: bytes | bytearray | memoryview) -> str:
    return binascii.b2a_base64(data, newline=False).decode()
