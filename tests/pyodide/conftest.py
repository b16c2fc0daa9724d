"""pytest-pyodide on the site's own Pyodide, on the main thread of the system's Chromium."""

from pathlib import Path

import pytest
import pytest_pyodide

from tests.support.hosting import Host

pytest_pyodide.get_global_config().set_load_pyodide_script(
    "chrome", 'const pyodide = await (await import("/site/boot.js")).bootPython();'
)


@pytest.fixture(scope="module")
def playwright_browsers(chromium):
    return {"chrome": chromium}


@pytest.fixture(scope="session")
def web_server_main(site):
    host = Host(site, base="/site/")
    host.mounts["/"] = Path(pytest_pyodide.__file__).with_name("_templates")
    yield "127.0.0.1", host.port, None
    host.stop()
