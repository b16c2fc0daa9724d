"""A test that takes the fixture `tab_model` runs in a headless tab, on the real engine.

pytest imports this for every project beside llamatab, so the rest is imported on first need.
"""

from __future__ import annotations

import base64
import contextlib
import importlib.util
import inspect
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from llamatab.errors import LlamatabError

if TYPE_CHECKING:
    from llamatab.site.headless.tab import Tab

_FIXTURE = "tab_model"
# These are pure Python, so the tab can use this machine's copies.
_PYTEST = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging")


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "the source of the model behind the fixture tab_model; repeatable, for further models"
    parser.addoption("--llamatab-model", action="append", metavar="SOURCE", help=about)
    parser.addini("llamatab_models", "like --llamatab-model, one on each line", type="linelist")
    parser.addini("llamatab_timeout", "the seconds that a test may take in the tab", default="300")


class _SharedTab(contextlib.ExitStack):
    """One tab for all tests, which is replaced if a test leaves it unusable."""

    def __init__(self, models: list[str]) -> None:
        super().__init__()
        self._models = models
        self._tab: Tab | None = None

    def get(self) -> Tab:
        from llamatab.site.headless.tab import open_tab
        from llamatab.site.models.sources import STARTER

        if not (self._tab and self._tab.ready):
            self.close()
            self._tab = self.enter_context(open_tab(self._models or [STARTER]))
        return self._tab


@pytest.fixture(scope="session")
def tab_model(pytestconfig: pytest.Config) -> Iterator[_SharedTab]:
    """A loaded `llamatab.Model`. The body of a test that takes it runs in a headless tab."""
    root, listed = pytestconfig.rootpath, pytestconfig.getini("llamatab_models")
    listed = [str(root / source) if (root / source).exists() else source for source in listed]
    with _SharedTab(pytestconfig.getoption("llamatab_model") or listed) as shared:
        yield shared


def _pytest_files() -> list[Path]:
    specs = filter(None, map(importlib.util.find_spec, _PYTEST))
    origins = [Path(spec.origin) for spec in specs if spec.origin]
    return [
        file
        for origin in origins
        for file in (origin.parent.rglob("*.py") if origin.stem == "__init__" else [origin])
    ]


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    names = inspect.signature(pyfuncitem.obj).parameters
    if not isinstance(shared := pyfuncitem.funcargs.get(_FIXTURE), _SharedTab):
        return None
    from llamatab.site.config import read_text
    from llamatab.site.headless.files import SharedFiles, imported_by, in_tab

    if _FIXTURE not in names:
        pytest.fail("Fixtures run outside the tab. Take tab_model in the test itself.", False)
    given = {name: pyfuncitem.funcargs[name] for name in names & pyfuncitem.funcargs.keys()}
    del given[_FIXTURE]
    try:
        arguments = pickle.dumps(given)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        pytest.fail(f"The tab takes only fixtures that can be pickled: {error}", pytrace=False)

    root, config = pyfuncitem.config.rootpath, pyfuncitem.config
    project = [Path(entry).absolute() for entry in sys.path if "site-packages" not in entry]
    folders = [pyfuncitem.path.parent, root, *(p for p in project if p.is_relative_to(root))]
    code = imported_by(pyfuncitem.path, folders)
    job = {
        "source": read_text(pyfuncitem.path),
        "filename": in_tab(pyfuncitem.path),
        "code": [in_tab(path) for path in code[1:]],
        "path": [*map(in_tab, [*folders, Path(pytest.__file__).parents[1]])],
        "needs_model": True,
        "test": {
            "module": pyfuncitem.obj.__module__,
            "owner": pyfuncitem.cls and pyfuncitem.cls.__qualname__,
            "name": pyfuncitem.originalname,
            "arguments": base64.b64encode(arguments).decode(),
        },
    }
    paths = [value for value in given.values() if isinstance(value, Path)]
    seconds = float(config.getini("llamatab_timeout"))
    try:
        outcome = shared.get().run(job, SharedFiles([*code, *_pytest_files()], paths), seconds)
    except TimeoutError:
        outcome = {"fail": f"The test took more than {seconds:g} s. Raise llamatab_timeout."}
    except LlamatabError as error:
        outcome = {"fail": str(error)}
    if "skip" in outcome:
        pytest.skip(outcome["skip"])
    if "xfail" in outcome:
        pytest.xfail(outcome["xfail"])
    if "fail" in outcome:
        pytest.fail(outcome["fail"], pytrace=False)
    return True
