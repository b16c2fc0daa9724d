"""The library on CPython. import-linter checks the layers themselves: see pyproject.toml."""

import importlib
from pathlib import Path

import pytest

import llamatab


def test_every_module_outside_the_browser_package_imports_on_cpython():
    root = Path(llamatab.__file__).parent
    paths = [path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py")]
    names = [".".join(path.parts).removesuffix(".__init__") for path in paths]
    wanted = [name for name in names if not name.startswith("llamatab.browser")]
    assert "llamatab.engines.llamacpp.engine" in wanted
    for name in wanted:
        if not name.endswith("__main__"):  # Importing it runs the command line.
            importlib.import_module(name)


@pytest.mark.parametrize("source", ["model.gguf", "hf:owner/repo", "mlc:Some-Model-MLC"])
async def test_a_model_that_runs_in_a_tab_is_refused_with_the_remedy(source):
    with pytest.raises(llamatab.UnsupportedError, match=r"needs a browser.*llamatab run.*server:"):
        await llamatab.load(source)
