"""Two tabs used at random. Nothing that was shown is lost, nothing goes astray, nothing sticks."""

import asyncio
import json
import random

import pytest

from app.chat import sidebar
from app.core import models
from app.ui.actions import call, encode
from llamatab import source_kind
from llamatab.errors import EngineError
from tests.support.app_tab import SERVER, Device

ROUNDS = 12
SEEDS_IN_CI = 4


class User:
    def __init__(self, device, seed):
        self.device, self.random, self.log = device, random.Random(seed), []
        self.shown = {}
        """By chat and message id, the text that was on screen."""
        self.deleted = {}
        """By tab and toast, the chat that its Undo brings back."""
        self.chose_server = set()
        self.chose_server_in_blank = False
        self.release = asyncio.Event()
        self.checked = 0

    async def act(self):
        tab = self.random.choice(self.device.tabs)
        actions = [self.send] * 4 + [self.switch, self.choose] * 2
        actions += [self.stop, self.edit, self.press, self.type, self.delete, self.undo]
        actions += [self.open_tab, self.reload, self.fill_disk, self.remove_model]
        action = self.random.choice(actions)
        self.log.append(f"{tab.name} {action.__name__}")
        await action(tab)
        # Mostly too short for the action to end, so that the next one meets it halfway.
        for _ in range(self.random.choice([1, 3, 10, 30, 300])):
            await asyncio.sleep(0)
        self.look()

    def words(self):
        return f"words{len(self.log)}"

    async def send(self, tab):
        endings = [[], [], [self.release], [EngineError("It failed.")]]
        self.device.scripts.append([f"reply{len(self.log)}", " more", *self.random.choice(endings)])
        tab.press_send(self.words())

    async def type(self, tab):
        tab.type(self.words())

    async def stop(self, tab):
        self.click(tab, "composer-bar", "Stop")

    async def edit(self, tab):
        self.click(tab, "thread", "Edit")
        await self.device.pause()
        if forms := tab.find("thread", tag="form"):
            tab.fire("submit", forms[0]["data-on-submit"], form={"text": self.words()})

    async def press(self, tab):
        labels = ["Regenerate", "Previous version", "Next version", "Continue"]
        self.click(tab, "thread", self.random.choice(labels))

    def click(self, tab, region, label):
        if buttons := tab.buttons(region, label):
            tab.fire("click", self.random.choice(buttons)["data-on-click"])

    async def switch(self, tab):
        links = [link["data-on-click"] for link in tab.find("chats", tag="a")]
        tab.fire("click", self.random.choice(["sidebar.new_chat", *links]))

    async def choose(self, tab):
        if tab.session.busy:
            return
        source = self.random.choice([SERVER, "small", "large"])
        if self.random.random() < 0.5:
            self.device.loadable.clear()

        async def use():
            if source == SERVER:
                self.chose_server.add(tab.session.conversation.id)
                self.chose_server_in_blank |= tab.session.conversation is tab.session.blank
            await models.use(tab.session, source)

        tab.session.page.spawn(use())

    async def remove_model(self, tab):
        self.device.stored[:] = self.random.choice([["small"], ["large"], []])
        await models.refresh_choices(tab.session)

    async def fill_disk(self, tab):
        self.device.full = not self.device.full

    async def delete(self, tab):
        await self.device.pause()
        self.look()
        if tab.session.summaries:
            chat_id = self.random.choice(tab.session.summaries).id
            tab.fire("click", encode(call(sidebar._delete, chat_id)))
            await self.device.pause()
            self.deleted[tab, max(tab.session.page.toasts.shown)] = chat_id

    async def undo(self, tab):
        if buttons := tab.buttons("toasts", "Undo"):
            action = self.random.choice(buttons)["data-on-click"]
            tab.fire("click", action)
            await self.device.pause()
            del self.deleted[tab, json.loads(action)[1]]

    async def open_tab(self, tab):
        if len(self.device.tabs) < 2:
            self.opened(await self.device.open(tab.route))

    async def reload(self, tab):
        await self.device.pause()
        if not tab.guarded:  # The browser would warn that leaving loses something.
            self.look()
            draft, route = tab.box, tab.route
            tab = self.opened(await tab.reload())
            assert not draft or tab.route != route or tab.box == draft

    def opened(self, tab):
        if self.chose_server_in_blank:  # The new chat's settings are stored before it begins.
            self.chose_server.add(tab.session.blank.id)
        return tab

    def look(self):
        for tab in self.device.tabs:
            chat = tab.session.conversation
            on_screen = tab.html("thread")
            for message in chat.path:
                if f'id="message-{message.id}"' in on_screen and message.text:
                    # A tab that closes takes the last moment of a reply in the making with it.
                    whole = message.status == "complete"
                    self.shown[chat.id, message.id] = message.text if whole else ""
        for request in self.device.requests[self.checked :]:
            assert source_kind(request.source).local or request.chat_id in self.chose_server
        self.checked = len(self.device.requests)

    async def check(self):
        """Let everything end, and see that all is there and that a message gets its reply."""
        self.release.set()
        self.device.loadable.set()
        await self.device.settle()
        self.release = asyncio.Event()
        self.device.scripts.clear()
        self.look()
        await self.check_exports(self.device.tabs)

        tab = self.random.choice(self.device.tabs)
        self.log.append(f"{tab.name} check")
        self.device.stored[:] = ["small", "large"]
        await models.refresh_choices(tab.session)
        if models.choice(tab.session).missing:  # A server that was never reached
            await tab.pick("small")
        await tab.send(self.words())
        assert not tab.find("pending", role="alert")
        assert self.device.requests[-1].messages[-1]["content"].endswith(self.words())
        assert tab.messages[-2:] == [
            self.words(),
            f"reply{len(self.device.requests)} goes on and ends",
        ]

    async def check_exports(self, tabs):
        kept = {}
        for tab in tabs:
            for chat in json.loads(await tab.export()):
                for message in chat.get("messages", []):
                    kept.setdefault((chat["id"], message["id"]), []).append(message.get("text", ""))
        for key, text in self.shown.items():
            if key[0] not in self.deleted.values():
                assert any(found.startswith(text) for found in kept.get(key, [])), (key, text)


@pytest.mark.parametrize(
    "seed",
    [pytest.param(n, marks=[pytest.mark.large] * (n >= SEEDS_IN_CI)) for n in range(200)],
)
async def test_random_use(seed, monkeypatch, capsys, caplog):
    device = Device(seed)
    device.install(monkeypatch)
    user = User(device, seed)
    await device.open()
    try:
        for _ in range(ROUNDS):
            for _ in range(user.random.randint(1, 6)):
                await user.act()
            await user.check()
        device.full = False
        for tab in list(device.tabs):
            await tab.session.history.retry()
            await device.settle()
            await tab.close()
        await user.check_exports([await device.open()])
        assert not (errors := capsys.readouterr().err + caplog.text), errors
    finally:
        print(*user.log, sep="\n")
        for tab in list(device.tabs):
            await tab.close()
