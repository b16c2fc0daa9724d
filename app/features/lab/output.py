"""Where typed code prints to."""

import io
import time
from collections.abc import Callable

from ...ui.throttle import Throttle

MAX_CHARACTERS = 20_000
# A processor prints once a token, and a redraw each time would slow the reply.
_REDRAW_SECONDS = 0.25
# A few lines in a row all show at once, and a flood of them is drawn this often.
_BURST_LINES, _DRAWS_A_SECOND = 20, 8


class Output(io.StringIO):
    """Keeps the end of what was written, and redraws the page now and then."""

    def __init__(self, redraw: Callable[[], None]) -> None:
        super().__init__()
        self.text = ""
        self._redraw = Throttle(redraw)

    def write(self, text: str) -> int:
        self.text += text
        if len(self.text) > MAX_CHARACTERS:
            self.text = "…" + self.text[-MAX_CHARACTERS:]
        self._redraw.soon(_REDRAW_SECONDS)
        return len(text)


class LiveOutput(Output):
    """Draws as each line ends, because a loop that never awaits lets no timer fire."""

    def __init__(self, draw_now: Callable[[], None]) -> None:
        super().__init__(draw_now)
        self._draw_now = draw_now
        self._allowance, self._counted_at = float(_BURST_LINES), time.monotonic()

    def write(self, text: str) -> int:
        super().write(text)
        if "\n" in text:
            self.flush()
        return len(text)

    def flush(self) -> None:
        now = time.monotonic()
        earned, self._counted_at = (now - self._counted_at) * _DRAWS_A_SECOND, now
        self._allowance = min(self._allowance + earned, _BURST_LINES)
        if self._allowance >= 1:
            self._allowance -= 1
            self._draw_now()


def user_traceback(error: BaseException, filename: str) -> str:
    """The traceback from the first frame in `filename` on, without the app's own frames."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != filename:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
