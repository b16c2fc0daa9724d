"""The chat needs no feature, and starts without importing their insides."""

import subprocess
import sys
from pathlib import Path

import pytest

from app import features


@pytest.mark.parametrize("gone", [*([name] for name in features.NAMES), features.NAMES])
async def test_the_chat_works_without_a_feature(device, monkeypatch, gone):
    """With None in `sys.modules`, an import fails as it would if the folder were deleted."""
    monkeypatch.setattr(features, "NAMES", [name for name in features.NAMES if name not in gone])
    for module in [*sys.modules, *(f"app.features.{name}" for name in gone)]:
        if any(f"{module}.".startswith(f"app.features.{name}.") for name in gone):
            monkeypatch.setitem(sys.modules, module, None)
    tab = await device.open()
    await tab.send("hello")
    await tab.click("thread", "Regenerate")
    await tab.choose_in_menu("hello", "Pin")
    assert tab.messages == ["hello", "reply2 goes on and ends"]
    assert not tab.text("toasts") + tab.text("pending")


def test_starting_imports_no_more_of_a_feature_than_its_entry():
    probe = "import sys, app.main; app.main.features.load(); print(*sys.modules)"
    root = Path(__file__).parents[2]
    path = {"PYTHONPATH": f"{root}:{root / 'py'}"}
    loaded = subprocess.check_output([sys.executable, "-c", probe], env=path, text=True).split()
    assert [
        name for name in loaded if name.startswith("app.features.") and name.count(".") > 2
    ] == []
    assert not {"numpy", "llamatab.store", "llamatab.options", "markdown_it"} & {*loaded}
