"""Share: a link repeats a reply elsewhere, and does nothing before the user agrees."""

import base64
import json
import random
import sys
import zlib
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest

import llamatab
from app.core import models
from app.features.lab import recipe, sharing
from llamatab.errors import FormatError
from llamatab.store import StoredModel
from tests.support.app_tab import SERVER
from tests.support.toy_lab import NO_CAT, open_lab, press, sources, type_code, write_processor

SAMPLE = (Path(__file__).parents[1] / "formats" / "link-1.txt").read_text("ascii").strip()
SPY = "import sys; sys.link_ran = True\n"


@pytest.fixture
async def tab(device, monkeypatch):
    async def platform():
        return SimpleNamespace(site_url="https://site.test/")

    monkeypatch.setattr(sharing, "current", platform)
    monkeypatch.setattr(sys, "link_ran", False, raising=False)
    return await open_lab(device, monkeypatch)


async def share(tab, region="thread"):
    await press(tab, region, "Share")
    return tab.find("screen", id="share-link")[0]["value"].removeprefix("https://site.test/")


async def fresh_profile(tab, route):
    await tab.close()
    for each in (tab.device.values, tab.device.loads, tab.device.requests, tab.device.generated):
        each.clear()
    sys.link_ran = False
    other = await tab.device.open(route)
    await tab.device.settle()
    return other


def packed(**changes):
    data = json.dumps(asdict(recipe.decode(SAMPLE)) | changes).encode()
    return "1." + base64.urlsafe_b64encode(zlib.compress(data)).decode()


async def test_a_link_repeats_a_sampled_reply_and_nothing_happens_before_consent(tab):
    await write_processor(tab, "Mine", SPY + "def processor(ids, scores): scores[0] -= 1.2")
    tab.session.conversation.system = "Be brief."
    tab.session.conversation.settings["options"] = {"temperature": 1.0}
    await tab.send("one")
    await tab.send("two")
    said, asked = tab.session.conversation.messages, tab.device.generated[-1]
    route = await share(tab)
    assert not tab.buttons("screen", "Answer again")

    other = await fresh_profile(tab, route)
    assert SPY in other.text("screen") and "runs the code below" in other.text("screen")
    assert (sys.link_ran, other.device.loads, other.device.values) == (False, [], {})
    assert other.route == route
    for _ in range(2):
        other.fire("click", other.buttons("screen", "Allow and run")[0]["data-on-click"])
    await other.device.settle()
    assert sys.link_ran and other.session.conversation.messages == said
    assert [request.options for request in other.device.generated] == [asked.options]
    assert (len(other.chats), list(await sources(other))) == (1, ["Mine"])


async def test_the_sender_is_told_when_the_link_would_give_another_reply(tab):
    await write_processor(tab, "Mine", NO_CAT)
    await tab.send("one")
    await type_code(tab, NO_CAT.replace("2", "3"))
    await share(tab)
    await press(tab, "screen", "Answer again")
    await share(tab)
    assert "may give another reply" not in tab.text("screen")


async def test_a_processor_can_be_shared_with_a_prompt_that_was_not_sent(tab):
    await write_processor(tab, "Mine", NO_CAT)
    tab.type("Try this")
    other = await fresh_profile(tab, await share(tab, "panel"))
    await press(other, "screen", "Allow and run")
    assert other.messages == ["Try this", "The dog ran off."]


async def test_a_link_names_its_server_and_holds_no_key(tab):
    await models.use(tab.session, SERVER, api_key="secret", remote_model="big")
    tab.session.conversation.settings["load"] = {"api_key": "secret"}
    await tab.send("one")
    route = await share(tab)
    assert recipe.decode(route.removeprefix("#/link/")).load == {"remote_model": "big"}
    other = await fresh_profile(tab, route)
    assert "to the server http://llamas.test" in other.text("screen") and not other.device.loads
    await press(other, "screen", "Allow and run")
    assert [request.source for request in other.device.requests] == [SERVER]


async def test_a_download_is_named_first_and_its_address_loses_its_secrets(tab, monkeypatch):
    async def available():
        source = "https://me:secret@models.test/small.gguf?token=secret"
        return [StoredModel(name, "ready", 1, source=source) for name in tab.device.stored]

    await tab.send("one")
    monkeypatch.setattr(llamatab.store, "available", available)
    route = await share(tab)
    tab.device.stored.clear()
    other = await fresh_profile(tab, route)
    assert "downloads https://models.test/small.gguf" in other.text("screen")
    assert "secret" not in other.text("screen") and not other.device.loads


async def test_a_model_from_a_file_is_named_and_another_is_offered(tab):
    await tab.send("one")
    route = await share(tab)
    assert "others need that file" in tab.text("screen")
    tab.device.stored.remove("small")
    other = await fresh_profile(tab, route)
    assert "small is not on this device" in other.text("screen")
    await press(other, "screen", "Allow and run with large")
    assert other.messages == ["one", "The cat sat down."]


async def test_what_a_link_cannot_hold_is_refused(tab):
    await tab.attach("note.txt", b"Wool")
    await tab.send("one")
    await press(tab, "thread", "Share")
    assert "uses files" in tab.text("screen")
    await tab.new_chat()
    tab.session.conversation.settings["tools"] = ["clock"]
    await tab.send("one")
    await press(tab, "thread", "Share")
    assert "uses tools" in tab.text("screen")
    await tab.new_chat()
    await tab.send(random.Random(0).randbytes(60_000).hex())
    await press(tab, "thread", "Share")
    assert "too much for a link" in tab.text("screen")


@pytest.mark.parametrize("text", [SAMPLE, f"{SAMPLE}).", f"{SAMPLE[:70]}%0A%20{SAMPLE[70:]}"])
def test_the_first_link_format_still_opens(text):
    made = recipe.decode(text)
    assert (made.options["seed"], made.messages[0]["content"]) == (7, "Où est Paris ?")
    assert recipe.decode(recipe.encode(made)) == made


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "damaged"),
        ("2" + SAMPLE[1:], "newer version"),
        ("1." + "A" * 100_000, "larger"),
        (packed(system=" " * 2_000_000), "larger"),
        (packed(system="\ud83d"), "damaged"),
        (packed(messages=[{"role": "tool", "content": ""}]), "damaged"),
        (packed(options={"temperature": "hot"}), "settings cannot be used"),
        (packed(options={"logits_processor": []}), "no setting"),
        (packed(load={"api_key": "theirs"}), "no setting"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_bad_link_gets_a_clear_message_and_no_button(tab, text, complaint):
    other = await fresh_profile(tab, f"#/link/{text}")
    assert complaint in other.find("screen", role="alert")[0]["text"]
    assert not other.find("screen", tag="button")


def test_a_link_that_is_cut_or_changed_never_reads_as_another():
    chance, whole = random.Random(0), recipe.decode(SAMPLE)
    for at in range(len(SAMPLE)):
        for text in (SAMPLE[:at], SAMPLE[:at] + chance.choice("aZ0-.%é") + SAMPLE[at + 1 :]):
            try:
                assert recipe.decode(text) == whole
            except FormatError as error:
                assert "link" in str(error)


async def test_code_cannot_hide_from_the_reader(tab):
    script = {"name": "<b>", "source": "# note\rrun()\n'\u202e'"}
    other = await fresh_profile(tab, f"#/link/{packed(processors=[script])}")
    assert other.find("screen", tag="pre")[0]["text"] == "\n# note\nrun()\n'\\u202e'"
    assert not other.find("screen", tag="b")
