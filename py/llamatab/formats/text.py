"""People's files as text."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

from ..errors import FormatError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

PACKAGE = "charset-normalizer"
"""What `decode` needs to have been loaded."""

# In order of preference. Any further code page wins on short Western files, and garbles them.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp932", "cp1252"]
# Two common Japanese characters in a row. Shift-JIS can also read "it's" and "25°C", wrongly.
_JAPANESE = re.compile(rb"(?:[\x81-\x98][\x40-\xfc]){2}")


def decode(data: bytes, name: str) -> str:
    """The text of the file called `name`, with "\\n" for line ends."""
    from charset_normalizer import from_bytes

    # Its own first choice can be a code page for valid UTF-8, so all readings are asked for.
    readings = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    best = min(filter(_believable, readings), key=_preference, default=None)
    if best is None or "\0" in (text := str(best)):
        raise FormatError(
            f"{name} is not text in UTF-8, UTF-16, Windows-1252 or Shift-JIS. "
            "If it is text, save it as UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _preference(reading: CharsetMatch) -> int:
    return min(map(_ENCODINGS.index, reading.could_be_from_charset))


def _believable(reading: CharsetMatch) -> bool:
    match _ENCODINGS[_preference(reading)]:
        case "cp932":
            return _JAPANESE.search(reading.raw) is not None
        case "cp1252":
            return reading.chaos < 1  # Other scripts, read this way, come out above that.
    return True
