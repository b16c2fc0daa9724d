"""The load that begins before Python does is used only where Python orders the very same one."""

import json
from pathlib import Path

import pytest

import llamatab
from llamatab.site.models.pack import MANIFEST_NAME, pack
from tests.support.browser import Harness
from tests.support.gpu_probes import injecting
from tests.support.head_start import start_early
from tests.support.seeded_models import small_llama, small_lora
from tests.support.twin import Watcher

SAMPLE = Path(__file__).parents[1] / "formats/last-load-1.json"
OPTIONS = {"device": "cpu", "n_ctx": 256, "n_threads": 2}
# The engine raises a flag, which it is sent with every message, when it has answered "load".
SEND_A_FLAG = """{
  self.flag = new Int32Array(new SharedArrayBuffer(4));
  const { postMessage } = Worker.prototype;
  Worker.prototype.postMessage = function (message, ...rest) {
    postMessage.call(this, { ...message, flag }, ...rest);
  };
}"""
RAISE_THE_FLAG = """if (self.name !== "em-pthread") {
  let flag;
  self.addEventListener("message", ({ data }) => { flag = data.flag; });
  const post = self.postMessage.bind(self);
  self.postMessage = (message, ...rest) => {
    if (message.result instanceof Uint8Array) Atomics.notify(flag, 0, Atomics.store(flag, 0, 1));
    post(message, ...rest);
  };
}"""


@pytest.fixture
def tab(open_browser, server):
    return Harness(open_browser().pages[0], server)


async def stored_hint():
    """Calls to a cache run in order, so this sees all that were made before."""
    import js

    from llamatab.browser import assets

    cache = await js.caches.open(f"{assets.storage_prefix()}engine")
    found = await cache.match(assets.url("last-load/v1"))
    return json.loads(await found.text()) if found else None


async def load_and_leave_open(source, **options):
    """Whether the load was the early one, and the logits that the model gives."""
    heard, watcher = [], Watcher()
    model = await llamatab.load(source, on_progress=heard.append, **OPTIONS | options)
    await model.create_completion("One two", max_tokens=1, logits_processor=[watcher])
    assert heard[-1].done == heard[-1].total
    return model.report["started_early"], watcher.scores[0]


async def visit(source, **options):
    await start_early()
    return await load_and_leave_open(source, **options)


def revisit(tab, source, function=visit, **options):
    tab.restart()
    return tab.call(function, source=source, **options)


async def visit_with_a_busy_thread(source):
    from pyodide.code import run_js

    run_js(SEND_A_FLAG)
    with injecting(RAISE_THE_FLAG):
        await start_early()
    assert run_js("Atomics.wait(flag, 0, 0, 30_000)") != "timed-out"
    assert await stored_hint() is None  # so a crash here would not be repeated
    return await load_and_leave_open(source)


def test_a_load_goes_on_while_python_holds_its_thread(tab, server):
    source = server.share(small_llama())
    was_early, logits = tab.call(visit, source=source)
    assert not was_early
    assert revisit(tab, source, visit_with_a_busy_thread) == [True, logits]

    hint, sample = tab.call(stored_hint), json.loads(SAMPLE.read_text())
    for order in (hint, sample):
        order["blobs"][0][0]["lastModified"] = 0
        order["params"]["chat_template"] = ""
    assert hint == sample


def test_other_options_or_files_are_loaded_afresh(tab, server):
    source, lora = server.share(small_llama()), server.share(small_lora())
    _, plain = tab.call(visit, source=source)
    assert revisit(tab, source, rope_freq_base=50.0)[1] != plain
    was_early, adapted = revisit(tab, source, lora=lora)
    assert not was_early and adapted != plain
    assert revisit(tab, source, lora=lora) == [True, adapted]
    assert revisit(tab, source) == [False, plain]


async def store_as_mine(source):
    [file] = (await llamatab.store.fetch_files(source)).shards
    await llamatab.store.write("mine", file)


def test_a_file_that_has_changed_is_loaded_afresh(tab, server):
    first, second = (server.share(small_llama("mine", seed=seed)) for seed in (1, 2))
    tab.call(store_as_mine, source=first)
    _, of_first = tab.call(visit, source="mine")
    tab.call(store_as_mine, source=second)
    was_early, of_second = revisit(tab, "mine")
    assert not was_early and of_second != of_first


def test_a_model_in_many_parts_is_loaded_early(tab, server, tmp_path):
    pack(small_llama(), tmp_path / "packed", max_file_size=2**14)
    assert list(tmp_path.glob("packed/*.part2"))
    source = server.share(tmp_path / "packed" / MANIFEST_NAME)
    _, logits = tab.call(visit, source=source)
    assert revisit(tab, source) == [True, logits]


async def remembers_only_an_open_chat_model(source):
    await start_early()
    embedder = await llamatab.load(source, embeddings=True, pooling_type="mean", **OPTIONS)
    assert await stored_hint() is None
    async with await llamatab.load(source, **OPTIONS):
        await embedder.close()
        await (await llamatab.load(source, **OPTIONS | {"n_ctx": 512})).close()
        assert (await stored_hint())["params"]["n_ctx"] == 256
    await stored_hint()
    assert await stored_hint() is None


def test_only_a_chat_model_that_is_still_open_is_remembered(tab, server):
    tab.call(remembers_only_an_open_chat_model, source=server.share(small_llama()))


async def visit_with_the_hint(source, hint):
    import js

    from llamatab.browser import assets

    cache = await js.caches.open(f"{assets.storage_prefix()}engine")
    await cache.put(assets.url("last-load/v1"), js.Response.new(hint))
    return await visit(source)


def test_a_hint_that_is_of_no_use_is_passed_over(tab, server):
    source = server.share(small_llama())
    _, logits = tab.call(visit, source=source)
    good = tab.call(stored_hint)
    useless = [good | {"params": None}, good | {"blobs": [[{"path": "x"}]]}]
    for hint in ["{oops", *(json.dumps(each, separators=",:") for each in useless)]:
        assert revisit(tab, source, visit_with_the_hint, hint=hint) == [False, logits]
