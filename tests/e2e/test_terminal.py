"""`llamatab run` and the pytest plug-in, as processes in a user's folder."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.browser import MODEL
from tests.support.manual import code_block
from tests.support.models import model_path
from toolchain import python
from toolchain.checkout import ROOT, pins

RUN = ("llamatab.site", "run", "script.py")
BUSY = """
try:
    log = open("log.txt", "w")
    log.write("begun")
    print("started")
    {work}
finally:
    print("cleaned up")
"""
PROCESSORS = """
import numpy as np

def ban(tokens):
    def processor(input_ids, scores):
        scores[tokens] = -np.inf
    return processor
"""
MORE_TESTS = """
import sys, pytest

class TestMore:
    @pytest.mark.parametrize("word", ["tea", "café"])
    def test_where(self, tab_model, word, tmp_path):
        assert sys.platform == "emscripten"
        with pytest.raises(ZeroDivisionError):
            1 / 0

def test_endless(tab_model):
    while True: pass

async def test_wrong(tab_model):
    assert len(await tab_model.tokenize("a")) == 99

def test_skipped(tab_model):
    pytest.skip("not today")

def test_outside():
    assert sys.platform != "emscripten"
"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def start(cache, tmp_path):
    """start(module, *arguments) runs a Python module in the test's folder."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "py"), "LLAMATAB_CACHE": str(cache)}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with contextlib.ExitStack() as stack:

        def begin(*command):
            line = [sys.executable, "-m", *map(str, command)]
            process = subprocess.Popen(line, cwd=tmp_path, env=environment, text=True, **pipes)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        yield begin


def test_the_manuals_script_answers_a_file_and_its_model_and_wheels_are_kept(
    start, tmp_path, serve
):
    [wheel] = [w for w in python.wheels("test-wheels", pins("browser-test")) if "inic" in w.name]
    index = serve(wheel.parent)
    index.extra_headers = {"Access-Control-Allow-Origin": "*"}
    header = f'# /// script\n# dependencies = ["llamatab", "{index.url}{wheel.name}"]\n# ///\n'
    (tmp_path / "script.py").write_text(header + code_block("terminal.md", "Run a script"))
    (tmp_path / "my questions é.txt").write_text("What is the capital of France?\n")
    first = start(*RUN, "--model", model_path(), "--", "my questions é.txt", "answers.txt")
    _, errors = first.communicate(timeout=60)
    assert first.returncode == 0, errors
    assert "Paris" in (tmp_path / "answers.txt").read_text()

    (tmp_path / "helper.py").write_text("import numpy\ndef fail():\n    raise KeyError('oops')\n")
    (tmp_path / "script.py").write_text(
        "import helper, iniconfig, sys\n"
        f"print((await llamatab.load({MODEL!r})).name, input(), sys.argv)\n"
        "open('answers.txt', 'w').write('not named')\n"
        "helper.fail()\n"
    )
    second = start(*RUN, "--", "--model", "x")
    output, errors = second.communicate("typed\n", timeout=60)
    assert output == f"{MODEL} typed ['script.py', '--model', 'x']\n", errors
    assert second.returncode == 1
    assert (
        f'last):\n  File "{tmp_path}/script.py", line 4, in <module>\n    helper.fail()' in errors
    )
    assert "KeyError: 'oops'" in errors
    assert "Paris" in (tmp_path / "answers.txt").read_text()
    assert (
        Path(re.search(r"it is in (\S+)\. ", errors)[1], "answers.txt").read_text() == "not named"
    )


def test_a_script_with_a_main_function_passes_its_status(start, tmp_path):
    (tmp_path / "script.py").write_text(
        "import asyncio, sys\n"
        "async def main():\n    await asyncio.sleep(0.01)\n    print('é', end='')\n    return 3\n"
        "if __name__ == '__main__':\n    sys.exit(asyncio.run(main()))\n"
    )
    process = start(*RUN)
    assert (*process.communicate(timeout=60), process.returncode) == ("é", "", 3)


@pytest.mark.parametrize("work", ["while True: pass", "await __import__('asyncio').sleep(99)"])
def test_output_streams_and_ctrl_c_lets_the_script_clean_up(start, tmp_path, work):
    (tmp_path / "script.py").write_text(BUSY.format(work=work))
    process = start(*RUN, "--file", "log.txt")
    assert process.stdout.readline() == "started\n", process.stderr.read()
    process.send_signal(signal.SIGINT)
    assert (*process.communicate(timeout=12), process.returncode) == ("cleaned up\n", "", 130)
    assert (tmp_path / "log.txt").read_text() == "begun"


def test_the_pytest_plugin_runs_the_manuals_test_and_reports_each_outcome(start, tmp_path):
    (tmp_path / "my_processors.py").write_text(PROCESSORS)
    (tmp_path / "test_a.py").write_text(code_block("terminal.md", "Test a processor with pytest"))
    # The time limit is for all tests, so the endless one shortens it for itself.
    (tmp_path / "test_b.py").write_text(MORE_TESTS)
    (tmp_path / "conftest.py").write_text(
        "def pytest_runtest_setup(item):\n"
        "    seconds = '1' if item.name == 'test_endless' else '60'\n"
        "    get = type(item.config).getini.__get__(item.config)\n"
        "    item.config.getini = lambda key: seconds if key == 'llamatab_timeout' else get(key)\n"
    )
    plugin = ["-p", "llamatab.site.headless.pytest_plugin", "--disable-plugin-autoload"]
    process = start("pytest", *plugin, f"--llamatab-model={model_path()}")
    output, errors = process.communicate(timeout=90)
    assert "2 failed, 4 passed, 1 skipped" in output, output + errors
    assert "took more than 1 s" in output
    assert "assert 1 == 99" in output, output
