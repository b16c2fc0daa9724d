"""Where typed code prints to."""

import asyncio
import io

from .. import ui

MAX_CHARACTERS = 20_000
# A processor prints once a token, and a redraw each time would slow the reply.
_REDRAW_SECONDS = 0.25


class Output(io.StringIO):
    """Keeps the end of what was written, and redraws the page now and then."""

    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self._scheduled = False

    def write(self, text: str) -> int:
        self.text += text
        if len(self.text) > MAX_CHARACTERS:
            self.text = "…" + self.text[-MAX_CHARACTERS:]
        if not self._scheduled:
            self._scheduled = True
            asyncio.get_event_loop().call_later(_REDRAW_SECONDS, self._redraw)
        return len(text)

    def _redraw(self) -> None:
        self._scheduled = False
        ui.refresh()


def user_traceback(error: BaseException, filename: str) -> str:
    """The traceback from the first frame in `filename` on, without the app's own frames."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != filename:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
