"""What is stored: quota, eviction, deletion, picked files, and windows with no file system."""

# ruff: noqa: F401, F811 - fixtures are imported by name

import contextlib
import re
import shutil
from pathlib import Path

import pytest

from llamatab.site.models.pack import pack
from tests.support.browser import Harness
from tests.support.gguf_files import write_gguf
from tests.support.models import tiny_model
from tests.support.store_tab import StoreTab, files, sums, tab

SAVE_A_CHAT = """
from llamatab import history
chats = await history.open("quota-test")
chat = chats.new("")
chat.add("user", "x" * 100_000)
await chat.save()
len((await chats.load(chat.id)).messages[-1]["content"])
"""


def test_a_model_over_the_quota_is_refused_before_it_starts(tab, files):
    # More than the quota that Chromium reports, which hides the true one.
    write_gguf(files.folder / "m.gguf", tensor_size=100 * 10**9, sparse=True)
    refusal = tab.refusal(f"store.download('{files.url}/m.gguf')")
    assert re.match(r"StorageError: m needs 600.00 GB .* has [\d.]+ [GM]B free", refusal)
    assert files.sent() == 0
    assert "m" not in tab.entries()


def test_a_quota_that_runs_out_midway_leaves_room_for_chats(tab, files):
    model = write_gguf(files.folder / "m.gguf", tensor_size=10_000_000)
    held = files.behave("m.gguf", hold_at=1000)
    tab.run(f"task = asyncio.ensure_future(store.download('{files.url}/m.gguf'))")
    tab.wait_for("m", state="downloading")
    tab.wait_on_disk("m", 1000)
    with tab.quota(20_000_000):
        held.release()
        refusal = tab.refusal("task")
        assert re.match(r"StorageError: m needs 60.0 MB .* has [\d.]+ MB free", refusal)
        assert tab.entries()["m"]["state"] == "failed"
        assert tab.run(SAVE_A_CHAT) == 100_000
    assert tab.fetch("m") == sums(model)
    assert files.ranges("m.gguf")[-1] != "bytes=0-"


def test_deleting_one_model_leaves_the_others(tab, files):
    models = {name: write_gguf(files.folder / f"{name}.gguf") for name in ("a", "ab", "half")}
    files.behave("half.gguf", hold_at=1000)
    tab.fetch(f"{files.url}/a.gguf")
    tab.fetch(f"{files.url}/ab.gguf")
    tab.run(f"await store.start('{files.url}/half.gguf')")
    tab.wait_on_disk("half", 1000)
    tab.run("await store.delete('a')")
    assert (tab.files("a"), tab.files("half")) == ([], ["half.gguf"])
    assert tab.fetch("ab") == sums(models["ab"])
    offered = tab.run("[model.name for model in await store.available()]")
    assert {"a", "ab", "half"} & set(offered) == {"ab"}
    assert tab.entries()["half"]["state"] == "downloading"
    tab.run("await store.delete('half')")
    assert tab.entries().keys() & models.keys() == {"ab"}
    assert tab.files("half") == []
    assert "Nothing is stored as 'a'" in tab.refusal("store.delete('a')")


def test_evicted_files_are_reported_and_can_be_fetched_again(tab, files):
    model, url = write_gguf(files.folder / "m.gguf"), f"{files.url}/m.gguf"
    evict = "await (await current()).disk.remove('models/m')"
    tab.fetch(url)
    tab.run(evict)
    assert tab.entries()["m"]["state"] == "evicted"
    assert re.search("evicted .* Download it again", tab.refusal("store.fetch_files('m')"))
    assert tab.run("(await store.download('m')).state") == "ready"
    tab.run(evict)
    assert "evicted" in tab.run(f"(await store.fetch_files({url!r})).notices[0]")
    assert tab.fetch("m") == sums(model)


@contextlib.contextmanager
def bundling(tab, entry):
    tab.run(f"""
import json
from llamatab.browser import assets
config = await assets.site_config()
assets._json_texts["site.json"] = json.dumps(config | {{"models": [{entry}]}})""")
    try:
        yield
    finally:
        tab.run("assets._json_texts['site.json'] = json.dumps(config)")


def test_a_bundled_model_follows_the_site_and_opens_without_it(tab, files, tmp_path):
    entry = {"name": "bundled", "size": 1, "manifest": f"{files.url}/manifest.json"}
    with bundling(tab, entry):
        for seed in (1, 2):
            model = write_gguf(tmp_path / "bundled.gguf", seed=seed)
            pack(model, files.folder)
            assert tab.fetch("bundled") == tab.fetch("bundled") == sums(model)
            assert len(files.gets("bundled.gguf")) == seed
        (files.folder / "manifest.json").unlink()
        assert tab.fetch("bundled") == sums(model)


def test_a_newly_bundled_model_does_not_replace_the_users_own(tab, files, tmp_path):
    own = write_gguf(files.folder / "twin.gguf", seed=1)
    tab.fetch(f"{files.url}/twin.gguf")
    pack(write_gguf(tmp_path / "twin.gguf", seed=2), files.folder / "site")
    entry = {"name": "twin", "size": 1, "manifest": f"{files.url}/site/manifest.json"}
    with bundling(tab, entry):
        assert tab.fetch("twin") == sums(own)


def test_verify_finds_a_changed_shard_and_only_it_is_fetched_again(tab, files, tmp_path):
    pack(write_gguf(tmp_path / "p.gguf"), files.folder, max_file_size=250_000)
    shards = sorted(files.folder.glob("*.gguf"))
    tab.fetch(f"{files.url}/manifest.json")
    assert tab.refusal("store.verify('p')") == "no error"
    tab.run(f"""
platform = await current()
zeros = platform.blobs.join([bytes({shards[1].stat().st_size})])
await platform.disk.write('models/p/{shards[1].name}', zeros)""")
    assert shards[1].name in tab.refusal("store.verify('p')")
    files.log.clear()
    assert tab.fetch("p") == sums(*shards)
    assert [e.path for e in files.gets(".gguf")] == [f"/{shards[1].name}"]
    saved = tab.run("{n: (await sums([b]))[0] for n, b in (await store.read_files('p')).items()}")
    assert saved == dict(zip([shard.name for shard in shards], sums(*shards), strict=True))


@pytest.mark.parametrize("source", ["picked", "(await store.download(picked)).name"])
def test_picked_files_are_sorted_out_by_their_headers(tab, files, tmp_path, source):
    pack(write_gguf(tmp_path / "p.gguf"), files.folder, max_file_size=250_000)
    one, two, three = sorted(files.folder.glob("*.gguf"))
    two = two.rename(two.with_name(f"{two.stem}(1).gguf"))
    projector = write_gguf(files.folder / "eyes.gguf", architecture="clip", tensors=9)
    lora = write_gguf(files.folder / "style.gguf", adapter=True)
    draft = write_gguf(files.folder / "small.gguf", tensors=1)
    urls = [f"{files.url}/{path.name}" for path in (lora, three, draft, one, projector, two)]
    found = tab.run(f"""
picked = await pick(*{urls})
f = await store.fetch_files({source})
[f.name, *[await sums(blobs) for blobs in (f.shards, [f.projector], f.loras, f.draft)]]""")
    assert found == ["p", sums(one, two, three), sums(projector), sums(lora), sums(draft)]
    assert three.name in tab.refusal("store.inspect(picked[3:])")


def test_the_same_picked_file_is_stored_once_and_mends_its_earlier_copy(tab, files):
    model = write_gguf(files.folder / "m.gguf")
    write_gguf(files.folder / "m(1).gguf")
    write_gguf(files.folder / "other/m.gguf", seed=1)

    others = set(tab.entries())  # Earlier tests share this store.

    def add(path):
        return tab.run(f"(await store.download(await pick('{files.url}/{path}'))).name")

    assert [add("m.gguf"), add("m(1).gguf"), add("other/m.gguf")] == ["m", "m", "m-2"]
    tab.run("await (await current()).disk.remove('models/m')")
    assert tab.entries()["m"]["state"] == "evicted"
    assert add("m(1).gguf") == "m"
    assert (tab.fetch("m"), set(tab.entries()) - others) == (sums(model), {"m", "m-2"})


def test_a_copy_that_a_reload_cuts_off_leaves_nothing(tab, files):
    write_gguf(files.folder / "m.gguf")
    closing = tab.another()
    closing.run(f"""
disk = (await current()).disk
async def write_and_hang(*arguments, write=disk.write, **options):
    await write(*arguments, **options)
    written.set()
    await asyncio.Event().wait()
disk.write, written = write_and_hang, asyncio.Event()
task = asyncio.ensure_future(store.download(await pick('{files.url}/m.gguf')))
await written.wait()""")
    assert tab.entries()["m"]["in_other_tab"]
    closing.harness.page.close()
    tab.run("while any(e.name == 'm' for e in await store.list()): await asyncio.sleep(0.02)")
    assert tab.files("m") == []


def test_a_models_kv_caches_go_with_it(tab, files):
    for name in ("one", "two"):
        shutil.copy(tiny_model(n_vocab=512), files.folder / f"{name}.gguf")
    sample = (Path(__file__).parents[1] / "formats/cache-owner-1.json").read_text().strip()
    counts = tab.run(f"""
await store.cache.clear()
await store.cache.write("kv-sample", b"state")
await (await current()).database.change([], lambda: {{"cache/kv-sample": {sample!r}}})
for name, keys in [("one", "ab"), ("two", "bc")]:
    async with await llamatab.load("{files.url}/" + name + ".gguf", device="cpu") as model:
        for key in keys:
            await model.create_completion([ord(key)] * 300, max_tokens=1, cache_key=key)
counts = [len(await store.cache.entries())]
for name in ("one", "two"):
    await store.delete(name)
    counts.append(len(await store.cache.entries()))
counts""")
    assert counts == [4, 2, 0]


def test_plain_files_and_the_cache(tab, files):
    model = write_gguf(files.folder / "m.gguf")
    tab.run("await store.write('../a b', b'first'); await store.write('../a b', b'second')")
    assert tab.run("await (await store.read('../a b')).text()") == "second"
    assert tab.run("await store.size('../a b')") == 6
    assert "not a GGUF file" in tab.refusal("store.fetch_files('../a b')")
    tab.run(f"await store.write('mine', (await pick('{files.url}/m.gguf'))[0])")
    assert tab.fetch("mine") == sums(model)
    tab.run("await store.cache.write('a/key', js.Uint8Array.of(104, 105))")
    assert ["a/key", 2] in tab.run("[[e.key, e.size] for e in await store.cache.entries()]")
    assert tab.run("await (await store.cache.read('a/key')).text()") == "hi"
    assert tab.run("await store.cache.delete('a/key'); await store.cache.read('a/key') is None")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("store.fetch_files('nothing')", "No model named 'nothing'"),
        ("store.fetch_files('')", "No model named ''"),
        ("store.fetch_files(7)", "cannot be of type int"),
        ("store.fetch_files([])", "No files were given"),
        ("store.fetch_files('hf:nothing')", "hf:owner/repo"),
        ("store.fetch_files('ftp:/m.gguf')", "A page cannot read"),
        ("store.fetch_files('./site.json')", "not a llamatab manifest"),
        ("store.write('', b'')", "cannot name a file"),
        ("store.write('text', 'words')", "Give bytes or a Blob"),
        ("store.configure_hub(mirror='nowhere')", "not an address"),
    ],
)
def test_bad_arguments(tab, call, words):
    assert words in tab.refusal(call)


def test_a_record_from_a_newer_version_is_left_untouched(tab):
    sample = (Path(__file__).parents[1] / "formats/model-record-1.json").read_text()
    newer = "".join(sample.replace('"format": 1', '"format": 3').splitlines())
    change = "await (await current()).database.change([], lambda: {'model/sample': %r})"
    tab.run(change % newer)
    try:
        for call in ("fetch_files('sample')", "delete('sample')", "write('sample', b'')"):
            assert "newer llamatab" in tab.refusal(f"store.{call}")
        assert "sample" not in tab.entries()
        assert tab.run("await (await current()).database.read('model/sample')") == [[newer]]
    finally:
        tab.run(change % None)


def test_without_a_file_system_models_live_in_memory(chromium, server, files):
    model, url = write_gguf(files.folder / "m.gguf"), f"{files.url}/m.gguf"
    with chromium.new_context() as context:
        private = StoreTab(Harness(context.new_page(), server))
        # What Firefox and Safari do in a private window.
        refuse = "navigator.storage.getDirectory = () => Promise.reject(new DOMException())"
        private.run(f"js.eval({refuse!r}); None")
        private.cut_off(files, "m", 300_000)
        assert private.fetch(url) == sums(model)
        assert len(files.ranges("m.gguf")) == 2
        assert files.ranges("m.gguf")[1] != "bytes=0-"
        assert "kept in memory" in private.run("(await store.fetch_files('m')).notices[0]")
        assert private.refusal("store.verify('m')") == "no error"
        private.run("await store.cache.write('key', b'12'); await store.delete('m')")
        assert private.run("[entry.size for entry in await store.cache.entries()]") == [2]
        assert private.entries() == {}
        listing = "async () => Array.fromAsync((await navigator.storage.getDirectory()).keys())"
        assert private.harness.page.evaluate(listing) == []
