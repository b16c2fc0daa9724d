"""Server-sent events, from bytes that may be cut anywhere."""

import re

from ...errors import EngineError

MAX_EVENT_BYTES = 16 << 20
# A carriage return at the very end may be the first half of a pair, so it waits.
_LINE_END = re.compile(rb"\r\n|\n|\r(?=.)", re.DOTALL)


class EventReader:
    def __init__(self) -> None:
        self._line = b""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[str]:
        """The data of each event that these bytes complete."""
        *lines, self._line = _LINE_END.split(self._line + chunk)
        events = []
        for line in lines:
            field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data).decode(errors="replace"))
                self._data = []
        if len(self._line) + sum(map(len, self._data)) > MAX_EVENT_BYTES:
            raise EngineError(
                f"The server sent an event of more than {MAX_EVENT_BYTES >> 20} MiB. "
                "Check that the address is that of an OpenAI-compatible API."
            )
        return events
