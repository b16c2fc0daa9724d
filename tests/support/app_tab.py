"""The app on CPython: tabs that share a disk and some scripted models, driven through markup.

A `Tab` keeps what the app has sent to its page, and sends back the events that the page would.
"""

import asyncio
import functools
import importlib.util
import json
import random
import sys
import zipfile
from html.parser import HTMLParser
from types import SimpleNamespace
from typing import NamedTuple

import pytest

import llamatab
from app import features
from app.core import chats, models
from app.core.session import Session
from app.features.models import advice
from app.main import App
from app.ui.page import Page
from llamatab import history
from llamatab.engines.protocol import Capabilities
from llamatab.errors import ModelError, StorageError
from llamatab.history.holding import HoldingHistory
from llamatab.options import REQUEST_OPTIONS
from llamatab.platform.database import MemoryDatabase
from llamatab.store import StoredModel
from llamatab.store.catalogue import CATALOGUE
from tests.support.scripted_model import ScriptedModel
from toolchain.checkout import NODE_MODULES

SERVER = "server:http://llamas.test"
PNG = b"\x89PNG\r\n\x1a\n"


@functools.cache
def _pyodide_code():
    """Pyodide's own `pyodide.code`, whose evaluator is plain Python."""
    with zipfile.ZipFile(NODE_MODULES / "pyodide/python_stdlib.zip") as stdlib:
        source = stdlib.read("_pyodide/_base.py")
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader("pyodide.code", None))
    exec(compile(source, "_pyodide/_base.py", "exec"), vars(module))
    return module


@pytest.fixture
def typed_code(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyodide.code", _pyodide_code())


class Request(NamedTuple):
    source: str
    chat_id: str
    messages: list
    options: dict


class FakeModel(ScriptedModel):
    def __init__(self, device, source):
        super().__init__()
        self.name, self.closed, self.notices, self.report = source, False, [], {}
        self._device, self.scripts = device, device.scripts
        local = llamatab.source_kind(source).local
        options = frozenset(REQUEST_OPTIONS if local else ["temperature", "top_p", "max_tokens"])
        self.capabilities = Capabilities(
            options=options, local=local, tokens=local, continuation=local
        )

    async def tokenize(self, text, special=True):
        return list(range(len(text.split())))

    async def create_chat_completion(self, messages, stream, **options):
        requests = self._device.requests
        requests.append(Request(self.name, options["cache_key"], messages, options))
        if not self.scripts:
            self.scripts.append([f"reply{len(requests)}", " goes", " on", " and", " ends"])
        return await super().create_chat_completion(messages, stream, **options)

    async def close(self):
        self.closed = True


class Connection(MemoryDatabase):
    """One tab's way to the shared disk. Like IndexedDB, it is slow and keeps its order."""

    persistent = True

    def __init__(self, device):
        self.values, self._device = device.values, device
        self.receive = None

    async def read(self, *selectors):
        async with self._device.disk:
            await self._device.delay()
            return await super().read(*selectors)

    async def change(self, selectors, decide):
        await asyncio.shield(self._change(selectors, decide))

    async def _change(self, selectors, decide):
        async with self._device.disk:
            await self._device.delay()
            writes = decide(*await super().read(*selectors))
            if self._device.full and any(writes.values()):
                raise StorageError("The browser's storage is full, so this change was not saved.")
            if self.receive:
                stored = MemoryDatabase()
                stored.values = self.values
                await stored.change([], lambda: writes)

    def announce(self, news):
        for tab in self._device.tabs:
            if tab.connection is not self:
                asyncio.get_running_loop().call_soon(tab.connection.hear, news)

    def hear(self, news):
        if self.receive:
            self.receive(news)

    def listen(self, receive):
        self.receive = receive

    def close(self):
        self.receive = None


class Device:
    def __init__(self, seed=0):
        self.values, self.full, self.disk = {}, False, asyncio.Lock()
        self.stored = ["small", "large"]
        self.tabs, self.requests, self.loads, self.scripts = [], [], [], []
        self.loadable = asyncio.Event()
        """Clear it to hold every load."""
        self.loadable.set()
        self.unreachable = set()
        self._random = random.Random(seed)

    def install(self, monkeypatch):
        async def available():
            return [StoredModel(name, "ready", 1) for name in self.stored]

        async def nothing(*_):
            return True

        async def advise():  # The real one asks the browser what the device can do.
            return advice.Advice(CATALOGUE[0], [], threads=4, gpu=False)

        monkeypatch.setattr(advice, "advise", advise)
        monkeypatch.setattr(llamatab, "load", self._load)
        monkeypatch.setattr(llamatab, "drop_kv_cache", nothing)
        monkeypatch.setattr(llamatab.store, "available", available)
        monkeypatch.setattr(llamatab.store, "list", available)
        monkeypatch.setattr(llamatab.store, "space", nothing)

    async def delay(self):
        for _ in range(self._random.randrange(3)):
            await asyncio.sleep(0)

    async def _load(self, source, on_progress, **options):
        self.loads.append((source, options))
        await self.delay()
        await self.loadable.wait()
        if source in self.unreachable or not (source in self.stored or ":" in source):
            raise ModelError(f"{source} cannot be loaded.")
        return FakeModel(self, source)

    async def open(self, route="", *, name=None, installed=None, site=None):
        tab = Tab(self, name or f"tab{self._random.randrange(10**9)}", site or {})
        self.tabs.append(tab)
        await tab.app.open(route, features.load() if installed is None else installed)
        tab.app.start_the_rest()
        await self.pause()
        return tab

    async def pause(self):
        """Let everything run that is not held."""
        for _ in range(300):
            await asyncio.sleep(0)

    async def settle(self):
        """Wait until no tab has anything left to do."""
        async with asyncio.timeout(20):
            while True:
                for _ in range(4):
                    await asyncio.sleep(0)
                if not (tasks := [task for tab in self.tabs for task in tab.session.page.tasks]):
                    return
                await asyncio.wait(tasks)


@pytest.fixture
async def device(monkeypatch, typed_code):
    device = Device()
    device.install(monkeypatch)
    yield device
    for tab in list(device.tabs):
        await tab.close()


@pytest.fixture
async def tab(device):
    return await device.open()


async def use(tab, source, **options):
    tab.session.page.spawn(models.use(tab.session, source, **options))
    await tab.device.pause()


async def configure(tab, **settings):
    tab.session.conversation.settings |= settings
    await chats.save(tab.session)


class _Elements(HTMLParser):
    """Each element as its attributes, with its `tag`, its `text` and the ids that it is `in`."""

    def __init__(self, markup):
        super().__init__()
        self.found, self._open = [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        around = [element.get("id") for element in self._open]
        self.found.append({**dict(attributes), "tag": tag, "text": "", "in": around})
        if tag not in ("br", "hr", "img", "input", "wbr"):
            self._open.append(self.found[-1])

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, text):
        for element in self._open:
            element["text"] += text


class Tab:
    def __init__(self, device, name, site):
        self.device, self.name, self.site = device, name, site
        self.box, self.route, self.guarded = "", "", False
        self._regions = {}
        self.connection = Connection(device)
        stored = HoldingHistory(self.connection)
        self.session = Session(Page(self._perform), stored, site, tab=name, cores=4)
        self.app = App(self.session)

    def _perform(self, batch, _data):
        for command in json.loads(batch):
            match command:
                case {"command": "fill", "id": region, "html": html}:
                    self._regions[region] = html
                case {"command": "list", "id": region, "items": items}:
                    before = self._regions.get(region, {})
                    self._regions[region] = {key: html or before[key] for key, html in items}
                case {"command": "value", "id": "message", "value": value}:
                    if self.box == command.get("replacing", self.box):
                        self.box = value
                case {"command": "route", "hash": route}:
                    self.route = route
                case {"command": "unsaved", "any": guarded}:
                    self.guarded = guarded

    def html(self, region):
        content = self._regions.get(region, "")
        if isinstance(content, str):
            return content
        if region == "thread":
            return "".join(map(self.html, content))
        if region == "replying":
            return self.html("live") if content else ""
        return "".join(content.values())

    def find(self, region, **attributes):
        wanted = {name.replace("_", "-"): value for name, value in attributes.items()}.items()
        return [each for each in _Elements(self.html(region)).found if wanted <= each.items()]

    def text(self, region):
        return _Elements(f"<div>{self.html(region)}</div>").found[0]["text"]

    @property
    def messages(self):
        return [article["text"].strip() for article in self.find("thread", tag="article")]

    @property
    def chats(self):
        return [row["text"] for row in self.find("chats", tag="span", dir="auto")]

    def buttons(self, region, label):
        named = (e for e in self.find(region) if label in (e.get("aria-label"), e["text"]))
        return [each for each in named if "data-on-click" in each]

    def fire(self, kind, action, files=(), **details):
        binding = action if action.startswith("[") else json.dumps([f"app.chat.{action}"])
        self.app.receive(json.dumps({"type": kind, "action": binding, **details}), files)

    async def click(self, region, label, index=-1):
        self.fire("click", self.buttons(region, label)[index]["data-on-click"])
        await self.device.pause()

    async def fill(self, region, text, **attributes):
        self.fire("input", self.find(region, **attributes)[-1]["data-on-input"], value=text)
        await self.device.pause()

    async def submit(self, region, **form):
        self.fire("submit", self.find(region, tag="form")[0]["data-on-submit"], form=form)
        await self.device.settle()

    def type(self, text):
        self.box = text
        self.fire("input", "composer.keep_draft", value=text)

    def press_send(self, text=None):
        if text is not None:
            self.type(text)
        self.fire("submit", "composer.submit", form={"text": self.box})
        self.box = ""

    async def send(self, text=None):
        self.press_send(text)
        await self.device.settle()

    async def attach(self, name, data):
        async def read():
            return SimpleNamespace(to_bytes=lambda: data)

        file = SimpleNamespace(name=name, size=len(data), arrayBuffer=read)
        self.fire("change", "composer.attach", [file])
        await self.device.settle()

    async def pick(self, source):
        self.fire(
            "change", self.find("composer-bar", id="model")[0]["data-on-change"], value=source
        )
        await self.device.settle()

    async def new_chat(self):
        self.fire("click", "sidebar.new_chat")
        await self.device.pause()

    async def open_chat(self, title):
        (link,) = [a for a in self.find("chats", tag="a") if a["text"].startswith(title)]
        self.fire("click", link["data-on-click"])
        await self.device.pause()

    async def choose_in_menu(self, title, label):
        await self.click("chats", "Chat options", self.chats.index(title))
        await self.click("chats", label)

    async def export(self, format="llamatab"):
        return b"".join([piece async for piece in history.export(self.session.history, format)])

    async def close(self):
        """At once, as a page ends: nothing more is written."""
        self.device.tabs.remove(self)
        self.session.history.close()
        while tasks := list(self.session.page.tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def reload(self):
        await self.close()
        return await self.device.open(self.route, name=self.name, site=self.site)
