"""The tab's half of `llamatab run` and of the pytest plug-in. `site.headless` is the host's."""

import ast
import asyncio
import base64
import importlib
import inspect
import json
import os
import pickle
import signal
import sys
import traceback
import types
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pyodide.ffi import to_js

from . import assets, packages, typed_code

_INTERRUPTED = 130
Outcome = dict[str, object]


@dataclass(frozen=True, kw_only=True)
class Job:
    source: str
    filename: str
    files: list[str]
    """Those to fetch from the host."""
    code: list[str]
    """Those of the files that are the user's modules."""
    folders: list[str]
    named: list[str]
    """The paths that the user named, under which changed files go back to the host."""
    cwd: str
    path: list[str]
    models: list[str]
    needs_model: bool
    argv: list[str] = field(default_factory=lambda: [""])
    test: dict[str, str] | None = None
    """Without one, the source runs as a script."""


class Worker:
    """Runs one job at a time. `ask(verb, body)` waits for the host, and returns its bytes."""

    def __init__(self, ask: Callable[..., Any]) -> None:
        self._ask = ask
        self._task: asyncio.Task[Any] | None = None  # while it can be interrupted
        self._own_files: set[str] = set()
        self._fetched: set[str] = set()
        self._model: Any = None
        # The library lies above this package, which may not import it by name.
        self._library = importlib.import_module("llamatab")
        signal.signal(signal.SIGINT, self._interrupt)

    def cancel(self) -> None:
        """Interrupt a job that is waiting."""
        if self._task:
            self._task.cancel()
            self._task = None

    def _interrupt(self, _signal: int, frame: types.FrameType | None) -> None:
        """Interrupt a job that is busy in the user's code."""
        names = {each.f_code.co_filename for each, _ in traceback.walk_stack(frame)}
        if self._task and names & self._own_files:
            with suppress(RuntimeError):  # outside any task
                if asyncio.current_task() is self._task:
                    self._task = None
            raise KeyboardInterrupt

    async def run(self, description: str) -> str:
        job = Job(**json.loads(description))
        self._fetch(job)
        before = _stamps(job)
        self._own_files = {job.filename, *job.code}
        self._task = asyncio.current_task()
        try:
            outcome = await self._execute(job)
        except SystemExit as ending:
            outcome = _ending(ending)
        except BaseException as error:
            outcome = self._failure(job, error)
        self._task = None
        for stream in (sys.stdout, sys.stderr):
            with suppress(ValueError):  # closed
                stream.flush()
        # What Python does at exit: a file that was never closed still gets its last bytes.
        if not job.test:
            _flush_open_files()
        for name, stamp in _stamps(job).items():
            if before.get(name) != stamp:
                self._ask(f"write?{quote(name)}", to_js(Path(name).read_bytes()))
        return json.dumps(outcome)

    def _fetch(self, job: Job) -> None:
        for folder in (job.cwd, *job.folders):
            Path(folder).mkdir(parents=True, exist_ok=True)
        for name in job.files:
            if name not in self._fetched or not name.endswith(".py"):
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(self._ask(f"read?{quote(name)}").to_bytes())
                os.utime(name, (0, 0))  # so that a write shows, however soon it comes
                self._fetched.add(name)
        os.chdir(job.cwd)
        sys.path[:] = [*(entry for entry in sys.path if entry not in ("", *job.path)), *job.path]
        sys.argv, sys.dont_write_bytecode = job.argv, True
        importlib.invalidate_caches()

    async def _execute(self, job: Job) -> Outcome:
        for source in (job.source, *(Path(name).read_text(errors="replace") for name in job.code)):
            await packages.prepare(source)
        if job.needs_model and (self._model is None or self._model.closed):
            self._model = await self._library.load(job.models[0])
        if job.test:
            await _run_test(job, job.test, self._model)
            return {}
        scope = vars(sys.modules["__main__"])
        scope |= {"__file__": job.filename, "llamatab": self._library}
        scope |= {"model": self._model} if job.needs_model else {}
        await typed_code.evaluate(job.source, scope, job.filename)
        return {"status": 0}

    def _failure(self, job: Job, error: BaseException) -> Outcome:
        if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
            return {"status": _INTERRUPTED, "fail": "The test was interrupted."}
        if isinstance(error, FileNotFoundError) and not job.test:
            error.add_note("The tab has only the files that you name, as arguments or with --file.")
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename not in self._own_files:
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        if not job.test:
            print(text, end="", file=sys.stderr)
            return {"status": 1}
        verdict = {"Skipped": "skip", "XFailed": "xfail"}.get(type(error).__name__)
        return {verdict: str(error)} if verdict else {"fail": text}


def _ending(ending: SystemExit) -> Outcome:
    status = ending.code or 0
    if not isinstance(status, int):
        print(status, file=sys.stderr)
    return {"status": status if isinstance(status, int) else 1, "fail": f"The test ran {ending!r}."}


def _stamps(job: Job) -> dict[str, int]:
    """When each file that can go back to the host was last written."""
    stamps = {}
    # In the tab's own root lie Python and its packages.
    for start in {job.cwd, str(Path(job.filename).parent), *job.named} - {"/"}:
        below = (Path(folder, name) for folder, _, names in os.walk(start) for name in names)
        for path in (Path(start), *below):
            if os.path.isfile(path):  # noqa: PTH113 - an argument may be no valid path
                stamps[str(path)] = path.stat().st_mtime_ns
    return stamps


def _flush_open_files() -> None:
    import gc
    import io

    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(ValueError, OSError):  # closed
                each.flush()


async def _run_test(job: Job, test: dict[str, str], model: object) -> None:
    await assets.require("pygments")
    rewrite = importlib.import_module("_pytest.assertion.rewrite")
    module = sys.modules.get(test["module"])
    if getattr(module, "__file__", None) != job.filename:
        tree = ast.parse(job.source, job.filename)
        rewrite.rewrite_asserts(tree, job.source.encode(), job.filename)
        module = sys.modules[test["module"]] = types.ModuleType(test["module"])
        module.__file__ = job.filename
        try:
            exec(compile(tree, job.filename, "exec"), vars(module))
        except BaseException:
            del sys.modules[test["module"]]
            raise
    owner: Any = module
    if test["owner"]:
        owner = reduce(getattr, test["owner"].split("."), owner)()
    arguments = pickle.loads(base64.b64decode(test["arguments"]))
    if inspect.isawaitable(result := getattr(owner, test["name"])(tab_model=model, **arguments)):
        await result
