"""The Settings panel, as a user works it."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.chat_page import app, app_tab  # noqa: F401


@pytest.fixture
def chat(app):  # noqa: F811
    app.open_panel("settings")
    return app


def enter(chat, label, text):
    control = chat.panel.get_by_label(label, exact=True)
    control.fill(text)
    control.blur()
    return control


def stored(chat):
    system, settings = chat.python("[session.conversation.system, session.conversation.settings]")
    return {"system": system, **settings.get("options", {}), **settings.get("load", {})}


def test_the_form_shapes_the_next_reply_and_survives_a_reload(chat):
    schema = {"type": "object", "properties": {"sky": {"const": "teal"}}, "required": ["sky"]}
    enter(chat, "System prompt", "Be brief.")
    enter(chat, "Temperature", "0")
    enter(chat, "Context size", "256")
    chat.panel.locator("#reply-format").select_option("JSON schema")
    enter(chat, "JSON schema", json.dumps(schema | {"additionalProperties": False}))
    assert json.loads(chat.ask("Sky?")) == {"sky": "teal"}
    assert chat.python("session.model.n_ctx") == 256
    chat.reload()
    chat.open_panel("settings")
    expect(chat.panel.get_by_label("Temperature", exact=True)).to_have_value("0")
    expect(chat.panel.get_by_label("System prompt")).to_have_value("Be brief.")


def test_a_bad_value_is_explained_where_it_was_typed_and_is_not_stored(chat):
    enter(chat, "Temperature", "0.5")
    control = enter(chat, "Temperature", "<b>hot</b>")
    expect(chat.panel.get_by_role("alert")).to_contain_text("0 or more, not '<b>hot</b>'")
    expect(control).to_have_value("<b>hot</b>")
    chat.panel.locator("#reply-format").select_option("JSON schema")
    enter(chat, "JSON schema", "{")
    expect(chat.panel.get_by_role("alert").last).to_contain_text("not valid JSON")
    assert stored(chat) == {"system": "", "temperature": 0.5}
    assert chat.serious_violations() == []
    enter(chat, "Temperature", "")
    expect(chat.panel.get_by_role("alert")).to_have_count(1)
    assert "temperature" not in stored(chat)


def test_a_pasted_command_fills_the_form_and_lists_what_it_set_aside(chat):
    enter(chat, "llama.cpp command", "llama-server -c 512 --tmep 1")
    chat.button("Apply command").click()
    expect(chat.panel.get_by_role("alert")).to_contain_text("Did you mean --temp?")
    assert stored(chat) == {"system": ""}
    command = "llama-server -hf owner/repo -c 512 \\\n --temp 0.6 -fa on -l 2-inf --port 80"
    enter(chat, "llama.cpp command", command)
    chat.button("Apply command").click()
    expect(chat.panel.get_by_role("status")).to_contain_text("--portIt sets up an HTTP server")
    expect(chat.button("Load hf:owner/repo")).to_be_visible()
    expect(chat.panel.get_by_label("Context size")).to_have_value("512")
    expect(chat.panel.locator("#option-flash_attn")).to_have_value("on")
    assert stored(chat)["logit_bias"] == [[2, False]]


def test_a_preset_carries_settings_to_another_chat_and_can_be_undone(chat):
    enter(chat, "System prompt", "Rhyme.")
    enter(chat, "Seed", "7")
    chat.button("Precise").click()
    expect(chat.button("Precise")).to_have_attribute("aria-pressed", "true")
    mine = stored(chat)
    assert mine == {"system": "Rhyme.", "seed": 7, "temperature": 0.2, "top_p": 0.9}
    enter(chat, "Preset name", "Poet")
    chat.button("Save preset").click()
    chat.button("Reset these settings").click()
    expect(chat.panel.get_by_label("Seed")).to_have_value("")
    assert stored(chat) == {"system": ""}
    chat.button("Use Poet").click()
    expect(chat.panel.get_by_label("Seed")).to_have_value("7")
    assert stored(chat) == mine
    chat.button("Delete Poet").click()
    expect(chat.button("Use Poet")).to_have_count(0)
    chat.button("Undo").last.click()
    expect(chat.button("Use Poet")).to_be_visible()


def test_a_reply_format_is_checked_as_typed_and_the_tokens_show_what_it_ruled_out(chat):
    chat.configure(options={"temperature": 0})
    chat.panel.locator("#reply-format").select_option("Pattern")
    box = chat.panel.get_by_label("Pattern", exact=True)
    box.press_sequentially("It is [0-9")
    expect(chat.panel.get_by_role("alert")).to_contain_text("unterminated character set")
    box.press_sequentially("]{2}")
    expect(chat.panel.get_by_text("The model can write nothing else.")).to_be_visible()
    assert re.fullmatch("It is [0-9]{2}", chat.ask("What is the capital of France?"))
    chat.button("Show tokens").click()
    chat.page.locator(".tokens .constrained").first.click()
    expect(chat.page.locator(".candidate").first).to_contain_text("ruled out")
    assert chat.serious_violations() == []
