"""People's files as text."""

from __future__ import annotations

import json
import math
import re
from typing import TYPE_CHECKING

from ..errors import FormatError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

PACKAGE = "charset-normalizer"
"""What `decode` needs to have been loaded."""

_UNICODE = ["utf_8", "utf_16", "utf_32"]
# Any further code page wins on short Western files, and garbles them.
_CODE_PAGES = ["cp932", "cp1252"]
# Two common Japanese characters in a row. Shift-JIS can also read "it's" and "25°C", wrongly.
_JAPANESE = re.compile(rb"(?:[\x81-\x98][\x40-\xfc]){2}")


def decode(data: bytes, name: str) -> str:
    """The text of the file called `name`, with "\\n" for line ends."""
    from charset_normalizer import from_bytes, utils

    named = utils.any_specified_encoding(data)  # By a Python script or a web page, of itself.
    # Without a byte order mark, UTF-16 and UTF-32 show in where their first zeros lie.
    preferred = [*_UNICODE, json.detect_encoding(data), *filter(None, [named]), *_CODE_PAGES]
    preferred = [utils.iana_name(each) for each in preferred if each != "utf-8-sig"]
    # The library's own first choice can be a code page for valid UTF-8, so it gives all readings.
    readings = from_bytes(
        data, cp_isolation=preferred, threshold=math.inf, preemptive_behaviour=False
    )
    by_encoding = {each: reading for reading in readings for each in reading.could_be_from_charset}
    for encoding in preferred:
        reading = by_encoding.get(encoding)
        if reading and _believable(encoding, reading) and "\0" not in (text := str(reading)):
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise FormatError(
        f"{name} is not text in UTF-8, UTF-16, Windows-1252 or Shift-JIS. "
        "If it is text, save it as UTF-8."
    )


def _believable(encoding: str, reading: CharsetMatch) -> bool:
    if encoding == "cp932":
        return _JAPANESE.search(reading.raw) is not None
    # Other scripts, read as Windows-1252, show more disorder than this.
    return encoding != "cp1252" or reading.chaos < 1
