"""A headless tab that runs jobs, with this process's standard streams as its own."""

import contextlib
import json
import os
import queue
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from llamatab.errors import EngineError
from llamatab.site.builder import build_site
from llamatab.site.cache import cache_dir
from llamatab.site.config import SiteConfig
from llamatab.site.headless.browser import Browser, open_browser
from llamatab.site.headless.channel import Channel, Message
from llamatab.site.headless.files import SharedFiles, in_tab

_START_SECONDS = 120
_GRACE_SECONDS = 5


class Tab:
    def __init__(self, channel: Channel, browser: Browser, models: list[str]) -> None:
        self._channel, self._browser, self._models = channel, browser, models
        self._held: dict[str, Message] = {}
        self._files = SharedFiles([])
        self._heard_at = time.monotonic()
        self.ready = False
        """Whether it can take a job. After one that would not stop, it never can again."""

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        try:
            self._wait_for("job", deadline)
            self._wait_for("watch", deadline)
        except TimeoutError:
            raise self._failure(f"did not start within {_START_SECONDS} s") from None
        self.ready = True

    def run(
        self, job: dict[str, Any], files: SharedFiles, timeout: float = float("inf")
    ) -> dict[str, Any]:
        """The outcome of a job, which `llamatab.browser.jobs.Job` describes.

        On Ctrl+C, a closed pipe or `TimeoutError`, the job is interrupted and may clean up.
        """
        self._files, self.ready = files, False
        self._wait_for("job")
        job = job | {
            "files": list(files.readable),
            "folders": files.folders(),
            "named": list(files.named),
            "cwd": in_tab(Path.cwd()),
            "models": self._models,
        }
        self._held.pop("job").answer.put(json.dumps(job).encode())
        try:
            self._wait_for("outcome", time.monotonic() + timeout)
        except (KeyboardInterrupt, BrokenPipeError, TimeoutError):
            self._interrupt()
            raise
        return self._take_outcome()

    def _take_outcome(self) -> dict[str, Any]:
        message = self._held.pop("outcome")
        message.answer.put(b"")
        self.ready = True
        outcome: dict[str, Any] = json.loads(message.body)
        return outcome

    def _interrupt(self) -> None:
        self._wait_for("watch")
        self._held.pop("watch").answer.put(b"")
        self._heard_at = time.monotonic()
        while "outcome" not in self._held:
            # The time that its files take to come back does not count.
            if time.monotonic() > self._heard_at + _GRACE_SECONDS:
                print("llamatab: The code did not stop, so its files are lost.", file=sys.stderr)
                return
            with contextlib.suppress(BrokenPipeError):
                self._serve_one()
        self._take_outcome()

    def _wait_for(self, verb: str, deadline: float = float("inf")) -> None:
        while verb not in self._held:
            if time.monotonic() > deadline:
                raise TimeoutError
            self._serve_one()

    def _serve_one(self) -> None:
        try:
            message = self._channel.messages.get(timeout=0.2)
        except queue.Empty:
            if (status := self._browser.process.poll()) is not None:
                raise self._failure(f"ended with status {status}") from None
            return
        if message.verb in ("job", "watch", "outcome"):
            self._held[message.verb] = message
            return
        answer = b""
        try:
            answer = self._answer(message)
        finally:
            message.answer.put(answer)

    def _answer(self, message: Message) -> bytes:
        match message.verb:
            case "stdout" | "stderr":
                stream = getattr(sys, message.verb)
                stream.buffer.write(message.body)
                stream.flush()
            case "stdin":
                return os.read(0, int(message.argument))
            case "read":
                return self._files.read(message.argument)
            case "write":
                self._files.write(message.argument, message.body)
                self._heard_at = time.monotonic()
            case _:
                raise self._failure(f"stopped working: {message.body.decode()}")
        return b""

    def _failure(self, what: str) -> EngineError:
        return EngineError(f"The browser {what}. Its log is {self._browser.log}.")


@contextlib.contextmanager
def open_tab(models: Sequence[str]) -> Iterator[Tab]:
    """A tab on a site that bundles the models at these sources."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    # Beside the cache, so that large files can be links to it.
    with tempfile.TemporaryDirectory(dir=cache_dir(), prefix="run-") as folder:
        site = Path(folder)
        build_site(SiteConfig(models=tuple(models)), site, link=True)
        names = [entry["name"] for entry in json.loads((site / "site.json").read_bytes())["models"]]
        with Channel(site) as channel, open_browser(channel.port, channel.page) as browser:
            threading.Thread(target=channel.serve_forever, args=(0.05,), daemon=True).start()
            try:
                tab = Tab(channel, browser, names)
                tab.wait_until_ready()
                yield tab
            finally:
                channel.shutdown()
