"""The reply format in Settings: checked as it is typed, and never lost by a change of kind."""

import pytest

from app.features.settings import reply_format


@pytest.fixture
async def tab(device, monkeypatch):
    monkeypatch.setattr(reply_format, "_PAUSE_SECONDS", 0)
    tab = await device.open()
    await tab.click("topbar", "Settings")
    return tab


async def choose(tab, name):
    tab.fire("change", tab.find("panel", id="reply-format")[0]["data-on-change"], value=name)
    await tab.device.settle()


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("json_schema", '{"type": "array"}', "can write nothing else"),
        ("json_schema", '{"uniqueItems": true}', "uniqueItems can only be checked"),
        ("json_schema", '{"type": "colour"}', "the type 'colour'"),
        ("json_schema", '{"type"', "not valid JSON"),
        ("json_schema", "[", "This must be a JSON schema"),
        ("regex", "[0-9", "unterminated character set"),
        ("choices", "yes", "two or more"),
        ("grammar", "root ::= word", "no rule named word"),
    ],
)
async def test_the_box_is_checked_as_it_is_typed(tab, name, text, verdict):
    await choose(tab, name)
    await tab.fill("panel", text, id=f"option-{name}")
    await tab.device.settle()
    assert verdict in tab.text("panel")


async def test_one_format_holds_at_a_time_and_the_others_keep_their_text(tab):
    async def sent():
        await tab.send("Hello")
        options = tab.device.requests[-1].options
        return {name: options[name] for name in reply_format.NAMES if name in options}

    await choose(tab, "regex")
    await tab.fill("panel", "[0-9]+", id="option-regex")
    await choose(tab, "response_format")
    assert await sent() == {"response_format": "json_object"}
    await choose(tab, "regex")
    assert await sent() == {"regex": "[0-9]+"}
    await choose(tab, "")
    assert await sent() == {}
