"""Where typed code prints to."""

import io
from collections.abc import Callable

from ...ui.throttle import Throttle

MAX_CHARACTERS = 20_000
# A processor prints once a token, and a redraw each time would slow the reply.
_REDRAW_SECONDS = 0.25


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


def user_traceback(error: BaseException, filename: str) -> str:
    """The traceback from the first frame in `filename` on, without the app's own frames."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != filename:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
