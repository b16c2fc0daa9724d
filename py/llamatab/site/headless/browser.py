"""Starts a headless Chromium on a profile that outlives it, so that models stay stored."""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from llamatab.errors import UnsupportedError
from llamatab.site.cache import cache_dir
from llamatab.site.chromium import find_chromium, launch_options

# Storage belongs to an origin. This name is mapped to each run's own port, so the origin stays.
_HOST = "llamatab.localhost"
_OFF_PATH = (
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "C:/Program Files/Google/Chrome/Application/chrome.exe",
)
_FLAGS = (
    "--headless=new",
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--password-store=basic",
    "--use-mock-keychain",
)


class Browser(NamedTuple):
    process: subprocess.Popen[bytes]
    log: Path


def _program() -> str:
    chosen = find_chromium()
    for name in [chosen] if chosen else _OFF_PATH:
        if found := shutil.which(name):
            return found
    raise UnsupportedError(
        f"Found no Chromium{f' at {chosen}' if chosen else ''}. "
        "Install Chrome or Chromium, or set LLAMATAB_CHROMIUM to the path of its program."
    )


@contextlib.contextmanager
def _profile() -> Iterator[Path]:
    """The first profile that no other run is using, since Chromium shares none."""
    for number in itertools.count():
        folder = cache_dir() / "profiles" / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(folder / "llamatab.lock").acquire(blocking=False)
        except Timeout:
            continue
        with held:
            yield folder
        return


@contextlib.contextmanager
def open_browser(port: int, path: str) -> Iterator[Browser]:
    """Shows that path of the server on that port of this machine."""
    command = [_program(), *launch_options(*_FLAGS)["args"]]
    command.append(f"--host-resolver-rules=MAP {_HOST} 127.0.0.1:{port}")
    if sys.platform == "linux" and os.geteuid() == 0:
        command.append("--no-sandbox")  # Chromium does not start as root without it
    with _profile() as profile, (profile / "llamatab.log").open("wb") as log:
        process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}", f"--app=http://{_HOST}{path}"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl+C is for the script, which needs its tab to clean up
        )
        try:
            yield Browser(process, Path(log.name))
        finally:
            process.terminate()
            try:
                process.wait(5)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                process.kill()
                process.wait()
