"""The harness itself: a test that fails in the tab must fail here."""

import subprocess

import gguf
import pytest

from tests.support.browser import PythonError, in_browser

FACTOR = 3
HOST_ONLY = gguf.GGUF_MAGIC


def triple(number):
    return number * FACTOR


@pytest.mark.parametrize(("number", "expected"), [(1, 3), (0.1, 0.3)])
@in_browser
async def test_bodies_run_in_an_isolated_worker_with_their_helpers(number, expected):
    import js

    assert js.crossOriginIsolated and not hasattr(js, "document")
    assert triple(number) == pytest.approx(expected)
    with pytest.raises(TypeError):
        triple(None)


async def wrong_sum():
    assert triple(2) == 7


async def nothing_raised():
    with pytest.raises(KeyError):
        triple(1)


@pytest.mark.parametrize(
    ("body", "message"), [(wrong_sum, "assert 6 == 7"), (nothing_raised, "DID NOT RAISE")]
)
def test_a_failure_in_the_tab_fails_the_test(harness, body, message):
    with pytest.raises(pytest.fail.Exception, match=message):
        harness.call(body)


def test_a_snippet_raises_its_traceback(harness):
    with pytest.raises(PythonError, match="ZeroDivisionError"):
        harness.run("1 / 0")


def test_chromium_never_runs_its_heap_profiler(open_browser):
    always = "stable-probability/1/nonstable-probability/1/renderer-prob-pct/100"
    browser = open_browser(args=[f"--enable-features=HeapProfilerReporting:{always}"]).browser
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    tabs = ",".join(str(each["id"]) for each in processes if each["type"] == "renderer")
    commands = subprocess.check_output(["ps", "-ww", "-o", "args", "-p", tabs], text=True)
    assert "--type=renderer" in commands
    assert "--subproc-heap-profiling" not in commands
