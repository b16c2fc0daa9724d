"""Where a chat's text goes: only to the model that the chat names."""

import pytest

from app.core import models
from app.features.engines import server
from app.ui.actions import encode
from tests.support.app_tab import SERVER, use


def answered_by(tab):
    return [request.source for request in tab.device.requests]


async def test_a_chat_whose_model_is_gone_names_it_and_sends_nothing(tab):
    await tab.send("private")
    await tab.new_chat()
    await use(tab, SERVER)
    await tab.send("public")
    tab.device.stored.remove("small")
    tab = await tab.reload()
    await tab.open_chat("private")
    assert "This chat uses small, which is not on this device" in tab.text("pending")
    await tab.send("more")
    assert answered_by(tab) == ["small", SERVER]
    await tab.pick("large")
    await tab.click("pending", "Get a reply")
    assert answered_by(tab)[2:] == ["large"]


@pytest.mark.parametrize(("stored", "expected"), [(["small"], ["small"]), ([], [])])
async def test_a_chat_that_names_no_model_never_gets_the_last_server(tab, stored, expected):
    tab.device.stored[:] = stored
    await use(tab, SERVER)
    await tab.send("public")
    await tab.new_chat()
    await tab.send("private")
    assert answered_by(tab)[1:] == expected


async def test_a_publishers_server_is_shown_for_an_empty_chat_alone(tab, monkeypatch):
    tab.device.stored.clear()
    await use(tab, SERVER)
    await tab.send("connect")
    imported = tab.session.history.new()
    imported.add("user", "imported")
    await imported.save()
    tab = await tab.device.open(site={"models": [{"name": "ours", "source": SERVER}]})
    assert "leaves this device" in tab.text("pending")
    await tab.send("new")
    await tab.open_chat("imported")
    await tab.send("more")
    assert len(tab.device.requests) == 2
    assert "no model yet" in tab.text("pending")


@pytest.mark.parametrize(("before", "after"), [(SERVER, "large"), ("small", SERVER)])
async def test_a_message_sent_while_a_model_loads_goes_to_that_model(tab, before, after):
    await use(tab, before)
    tab.device.loadable.clear()
    await use(tab, after, **({"api_key": "key"} if after == SERVER else {}))
    tab.press_send("hello")
    await tab.device.pause()
    tab.device.loadable.set()
    await tab.device.settle()
    assert answered_by(tab) == [after]
    assert [source for source, _ in tab.device.loads] == [before, after]
    assert models.choice((await tab.reload()).session).source == after


@pytest.mark.parametrize(("before", "expected"), [(SERVER, []), ("small", ["small"])])
async def test_a_load_that_fails_falls_back_only_to_this_device(tab, before, expected):
    await use(tab, before)
    tab.device.unreachable.add("large")
    await use(tab, "large")
    await tab.send("hello")
    assert answered_by(tab) == expected


async def test_moving_a_private_chat_to_a_server_warns_that_its_past_goes_too(tab):
    await tab.send("private")
    await use(tab, SERVER)
    assert "takes the earlier ones with it" in tab.text("pending")


async def test_a_server_that_another_tab_forgot_gets_nothing_more(tab):
    await use(tab, SERVER)
    await tab.send("one")
    await models.forget((await tab.device.open()).session, SERVER)
    await tab.send("two")
    assert answered_by(tab) == [SERVER]
    assert "not connected" in tab.text("pending")


async def test_connecting_again_uses_the_saved_key(tab):
    for key in ("secret", ""):
        await models.unload(tab.session)
        form = {"address": "http://llamas.test/", "api_key": key, "remote_model": ""}
        tab.fire("submit", encode(server._connect), form=form)
        await tab.device.settle()
    assert tab.device.loads == [(SERVER, {"api_key": "secret"})] * 2


async def test_loading_a_model_for_other_work_changes_no_chat(tab):
    await tab.send("one")
    await models.load(tab.session, "large")
    await tab.send("two")
    await models.load(tab.session, "large")
    await tab.new_chat()
    await tab.send("three")
    assert answered_by(tab) == ["small"] * 3
