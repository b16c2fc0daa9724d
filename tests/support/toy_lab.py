"""The app on CPython with a real `Model` over a toy engine, for the lab's logic."""

import asyncio
import codecs
import json
import random
from types import SimpleNamespace

import numpy as np

import llamatab
from llamatab.engines.protocol import Advance, Capabilities, Delta, Finish
from llamatab.options import REQUEST_OPTIONS
from llamatab.store.info import ModelInfo
from tests.support.toy_engine import BANG, END, FOLLOWERS, PIECES, VOCAB


def logits_after(token):
    scores = np.full(len(PIECES), -5, dtype=np.float32)
    for rank, follower in enumerate(FOLLOWERS.get(token, [END])):
        scores[follower] = 2 - rank
    return scores


class _Branch:
    async def advance(self, tokens, first):
        return Advance(len(tokens), 0, np.stack([logits_after(each) for each in tokens[first:]]))

    def fork(self):
        return self

    def keep(self, length): ...

    def close(self): ...


class SamplingEngine:
    """Greedy, it answers anything with "The cat sat down." Its other choices follow the seed."""

    name, device, n_ctx, vocab, has_room, free_branches = "toy", "cpu", 512, VOCAB, True, 8
    capabilities = Capabilities(
        options=frozenset(REQUEST_OPTIONS), tokens=True, processors=True, sequences=True
    )

    def __init__(self, source, requests):
        self.info, self.notices, self.report = ModelInfo(source), [], {}
        self._requests = requests

    async def generate(self, request, hook):
        self._requests.append(request)
        options, last = request.options, [BANG, *request.prefix][-1]
        chance, decoder = random.Random(options.get("seed")), codecs.getincrementaldecoder("utf-8")
        decode, count = decoder("replace").decode, 0
        if hook:
            hook.begin([BANG])
        while (count == 0 or last != END) and count != options.get("max_tokens", 40):
            await asyncio.sleep(0)
            scores = logits_after(last)
            if hook:
                await hook.apply_async(scores)
            weights = np.exp(scores - scores.max()) ** (3 if options.get("temperature") else 99)
            weights[weights > 0.01] = 1
            (last,) = chance.choices(range(len(PIECES)), weights.round())
            if hook:
                hook.accept(last)
            count += 1
            yield Delta(content="" if last == END else decode(PIECES[last]), tokens=[last])
        yield Finish(reason="stop" if last == END else "length", completion_tokens=count)

    async def tokenize(self, text, *, add_bos, special):
        rest, tokens = text.encode(), []
        while rest:
            tokens.append(next((i for i, p in enumerate(PIECES) if rest.startswith(p)), BANG))
            rest = rest[len(PIECES[tokens[-1]]) :]
        return tokens

    async def count_tokens(self, request):
        return len(request.messages)

    def batch_width(self, request):
        return 8

    def open_branch(self):
        return _Branch()

    async def prompt_tokens(self, request):
        return [BANG]

    async def close(self): ...


async def open_lab(device, monkeypatch):
    """A first tab. A server stays scripted.

    `device.generated` lists what the other models were asked.
    """
    device.generated = []

    async def load(source, **options):
        scripted = await device._load(source, **options)
        local = llamatab.source_kind(source).local
        return llamatab.Model(SamplingEngine(source, device.generated)) if local else scripted

    monkeypatch.setattr(llamatab, "load", load)
    return await device.open()


async def press(tab, region, label, index=-1):
    await tab.click(region, label, index)
    await tab.device.settle()


async def change(tab, region, *, files=(), where, **details):
    tab.fire("change", tab.find(region, **where)[-1]["data-on-change"], files, **details)
    await tab.device.settle()


def picked(name, data):
    async def read():
        return SimpleNamespace(to_bytes=lambda: data)

    return SimpleNamespace(name=name, size=len(data), arrayBuffer=read)


def editor(tab):
    """The attributes of the code editor. Its `data-value` is what a new one starts with."""
    (found,) = tab.find("panel", data_widget="lab/editor.js")
    return found


async def type_code(tab, source):
    tab.fire("input", editor(tab)["data-on-input"], value=source)
    await tab.device.settle()


async def write_processor(tab, name, source):
    if tab.session.panel != "processors":
        await press(tab, "topbar", "Processors")
    await press(tab, "panel", "New processor")
    await tab.fill("panel", name, aria_label="Processor name")
    await type_code(tab, source)


async def sources(tab, kind="processor"):
    stored = await tab.session.history.all(kind)
    return {script["name"]: script["source"] for script in stored.values()}


def downloads(tab):
    """From now on, the files that the page is told to save, by name."""
    saved, perform = {}, tab.session.page._post

    def post(batch, data):
        if data is not None:
            saved[json.loads(batch)[0]["name"]] = data
        perform(batch, data)

    tab.session.page._post = post
    return saved


NO_CAT = "def processor(ids, scores):\n    scores[2] = -float('inf')\n"
