"""All that decides a reply, and the link that carries it. docs/formats.md describes the format."""

import base64
import json
import re
import zlib
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import unquote

from llamatab.errors import FormatError, OptionError
from llamatab.options import LOAD_OPTIONS, REQUEST_OPTIONS, check_load, check_request

Json = dict[str, Any]

VERSION = 1
MAX_CHARACTERS = 60_000
"""Of a link's own part. Safari takes addresses of about 80,000."""
_MAX_UNPACKED_BYTES = 1_000_000
_DAMAGED = (
    "This link is damaged. It may have been cut short, so ask for it again and copy all of it."
)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    model: str
    """A name in the sender's list of models."""
    source: str
    """Where to get that model. Empty if it came from a file."""
    load: Json
    options: Json
    """The seed is among them."""
    system: str
    messages: list[Json]
    """Each has a "role" and its "content"."""
    processors: list[Json]
    """In running order. Each has a "name" and a "source"."""


def may_travel(option: str) -> bool:
    """Only what the settings form shows and can therefore change. That leaves out API keys."""
    row = (LOAD_OPTIONS | REQUEST_OPTIONS).get(option)
    return row is not None and (not row.code_only or option == "remote_model")


def encode(recipe: Recipe) -> str:
    data = json.dumps(asdict(recipe), ensure_ascii=False, separators=(",", ":"))
    packed = data.encode(errors="replace")
    text = f"{VERSION}.{base64.urlsafe_b64encode(zlib.compress(packed, 9)).decode().rstrip('=')}"
    if len(text) > MAX_CHARACTERS or len(packed) > _MAX_UNPACKED_BYTES:
        raise FormatError(
            f"This is too much for a link, which holds {MAX_CHARACTERS:,} characters once packed. "
            "Shorten the chat or the code, or export the chat from its menu."
        )
    return text


def decode(text: str) -> Recipe:
    too_large = FormatError("This link is larger than any that the app makes, so it was not read.")
    # Mail programs break a long line, and take the punctuation after a link for a part of it.
    text = "".join(unquote(text[: 4 * MAX_CHARACTERS]).split())
    if len(text) > MAX_CHARACTERS + 10:
        raise too_large
    if not (parts := re.fullmatch(r"([0-9]{1,6})\.([\w-]*)[^\w-]*", text, re.ASCII)):
        raise FormatError(_DAMAGED)
    if int(parts[1]) > VERSION:
        raise FormatError("This link is from a newer version of the app. Update it, and try again.")
    try:
        unpacker = zlib.decompressobj()
        data = unpacker.decompress(
            base64.urlsafe_b64decode(parts[2] + "=="), _MAX_UNPACKED_BYTES + 1
        )
        if len(data) > _MAX_UNPACKED_BYTES:
            raise too_large
        fields = json.loads(data) if unpacker.eof and int(parts[1]) == VERSION else None
        json.dumps(fields, ensure_ascii=False, allow_nan=False).encode()  # Can it be stored?
    except FormatError:
        raise
    except (ValueError, zlib.error, RecursionError):
        raise FormatError(_DAMAGED) from None
    return _checked(fields)


def _checked(fields: object) -> Recipe:
    match fields:
        case {
            "model": str(model),
            "source": str(source),
            "load": dict(load),
            "options": dict(options),
            "system": str(system),
            "messages": list(messages),
            "processors": list(processors),
        }:
            _check_options(load, options)
            return Recipe(
                model=model,
                source=source,
                load=load,
                options=options,
                system=system,
                messages=list(map(_message, messages)),
                processors=list(map(_processor, processors)),
            )
    raise FormatError(_DAMAGED)


def _check_options(load: Json, options: Json) -> None:
    try:
        if unknown := [name for name in load | options if not may_travel(name)]:
            raise OptionError(f"There is no setting {unknown[0]!r:.60}. Update the app.")
        check_load(load)
        check_request(options, call="chat")
    except OptionError as error:
        raise FormatError(f"This link's settings cannot be used. {error}") from None


def _message(message: object) -> Json:
    match message:
        case {"role": "system" | "user" | "assistant" as role, "content": str(content)}:
            return {"role": role, "content": content}
    raise FormatError(_DAMAGED)


def _processor(script: object) -> Json:
    match script:
        case {"name": str(name), "source": str(source)}:
            # Python ends a line at "\r" too, so code could hide behind a comment's.
            return {"name": name[:60] or "Shared", "source": re.sub(r"\r\n?", "\n", source)}
    raise FormatError(_DAMAGED)
