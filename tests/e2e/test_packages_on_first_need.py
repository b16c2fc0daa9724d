"""Bundled packages load once, and even for a caller that cannot wait."""

from llamatab.site.testing import Chat
from tests.support.hosting import make_site

TWICE_AT_ONCE = """
import asyncio, pyodide_js
from llamatab.browser.assets import require

assert not hasattr(pyodide_js.loadedPackages, "pypdf")
await asyncio.gather(require("pypdf"), require("pypdf"))
import pypdf
pypdf.__name__
"""
WITHOUT_AWAIT = """
import importlib.util
from dataclasses import dataclass

assert not importlib.util.find_spec("pydantic")
from llamatab import Toolbox

@dataclass
class Port:
    name: str

def tide(port: Port, day: int = 1) -> str:
    '''Look up a tide.

    Args:
        day: Days ahead.
    '''
    return f"{port.name} {day}"

box = Toolbox([tide])
call = {"id": "c", "function": {"name": "tide", "arguments": '{"port": {"name": "Leith"}}'}}
day = box.definitions[0]["function"]["parameters"]["properties"]["day"]
[day, (await box.call(call))["content"]]
"""


def test_packages_load_offline_twice_at_once_and_without_await(tmp_path, serve, open_browser):
    host = serve(make_site(tmp_path, models=()))
    chat = Chat(open_browser().pages[0], host.url)
    chat.wait_until_ready_offline()
    host.stop()
    assert chat.run_python(TWICE_AT_ONCE) == "pypdf"
    assert chat.run_python(WITHOUT_AWAIT) == [
        {"type": "integer", "description": "Days ahead."},
        "Leith 1",
    ]
