"""The harness: a tab with the library in a Python worker, and tests whose bodies run there."""

import base64
import functools
import inspect
import pickle
from pathlib import Path

import pytest

from tests.support.in_tab import MODEL, close_shared_models, shared_model
from toolchain import python
from toolchain.checkout import ROOT, pins

__all__ = ["MODEL", "Harness", "close_shared_models", "in_browser", "shared_model"]

_RUN = """([source, seconds]) => Promise.race([
  window.llamatab.runPython(source).then((value) => ({ value }), (e) => ({ error: e.message })),
  new Promise((resolve) => setTimeout(resolve, seconds * 1000, { late: true })),
])"""

_INSTALL = """
import pathlib, sys
from pyodide.http import pyfetch
from llamatab.browser.assets import require

await require("pygments")
for address in {wheels!r}:
    wheel = pathlib.Path("/", address.rpartition("/")[2])
    wheel.write_bytes(await (await pyfetch(address)).bytes())
    sys.path.append(str(wheel))
for name, text in {sources!r}.items():
    path = pathlib.Path("/checkout", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
sys.path.append("/checkout")
"""


class PythonError(Exception):
    """The traceback of an exception in the tab."""


class Harness:
    """Drives a page that shows the harness of `host`. Its console goes to standard output."""

    def __init__(self, page, host):
        self.page, self.host = page, host
        page.on("console", lambda message: print(message.text))
        page.on("pageerror", lambda error: print(f"Uncaught in the page: {error}"))
        self.restart()

    def restart(self):
        """A new Python, with the same storage."""
        self.page.goto(f"{self.host.url}harness/")
        self._has_pytest = False

    def run(self, source: str, timeout: float = 60):
        """The last expression as JSON. Top-level await works, and names outlive the call."""
        outcome = self.page.evaluate(_RUN, [source, timeout])
        if "late" in outcome:
            self.restart()
            raise TimeoutError(f"Python in the tab did not finish within {timeout} s.")
        if "error" in outcome:
            raise PythonError(outcome["error"])
        return outcome["value"]

    def call(self, function, timeout: float = 60, **arguments):
        """Runs a module-level function in the tab, and returns its result as JSON."""
        __tracebackhide__ = True
        if not self._has_pytest:
            self._install_pytest()
        path = Path(inspect.getfile(function))
        call = (
            function.__module__,
            str(path),
            path.read_text("utf-8"),
            function.__name__,
            base64.b64encode(pickle.dumps(arguments)),
        )
        source = f"from tests.support.in_tab import run_test\nawait run_test(*{call!r})"
        outcome = self.run(source, timeout)
        if "failure" in outcome:
            pytest.fail(outcome["failure"], pytrace=False)
        return outcome["value"]

    def _install_pytest(self):
        wheels = [self.host.share(w) for w in python.wheels("test-wheels", pins("browser-test"))]
        helpers = [p for p in (ROOT / "tests").rglob("*.py") if not p.name.startswith("test_")]
        sources = {p.relative_to(ROOT).as_posix(): p.read_text("utf-8") for p in helpers}
        # Test modules import these names from here, and this module cannot load in a tab.
        sources["tests/support/browser.py"] = (
            "from tests.support.in_tab import *\nHarness = PythonError = in_browser = None"
        )
        self.run(_INSTALL.format(wheels=wheels, sources=sources))
        self._has_pytest = True


def in_browser(test=None, *, timeout: float = 60):
    """Runs a module-level test's body in the shared harness.

    The imports, constants and helpers that it names go along. Arguments, from fixtures or
    `parametrize`, are pickled.
    """
    if test is None:
        return functools.partial(in_browser, timeout=timeout)

    def on_host(harness, **arguments):
        __tracebackhide__ = True
        harness.call(test, timeout, **arguments)

    harness = inspect.Parameter("harness", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    functools.update_wrapper(on_host, test)
    on_host.__signature__ = inspect.Signature(
        [harness, *inspect.signature(test).parameters.values()]
    )
    return on_host
