"""Downloads from a server that drops, stalls, lies and changes its files."""

# ruff: noqa: F401, F811 - fixtures are imported by name

import pytest

from llamatab.site.models.pack import pack
from tests.support.gguf_files import write_gguf
from tests.support.store_tab import files, sums, tab

HALF = 300_000


@pytest.fixture
def model(files):
    return write_gguf(files.folder / "m.gguf")


@pytest.fixture
def packed(files, tmp_path):
    """Three shards with a manifest, laid out as in a site."""
    folder = files.folder / "models/p"
    pack(write_gguf(tmp_path / "p.gguf"), folder, max_file_size=250_000)
    return sorted(folder.glob("*.gguf"))


def start_and_pause(tab, files, **how):
    held = files.behave("m.gguf", hold_at=HALF, **how)
    tab.run(f"await store.start('{files.url}/m.gguf')")
    tab.wait_on_disk("m", HALF)
    tab.run("await store.pause('m')")
    held.release()
    files.log.clear()


@pytest.mark.parametrize("exposed", [True, False], ids=["with an ETag", "with hidden headers"])
def test_a_dropped_connection_resumes_at_the_byte(tab, files, model, exposed):
    tab.cut_off(files, "m", HALF, exposed=exposed)
    assert tab.fetch(f"{files.url}/m.gguf") == sums(model)
    first, second = files.ranges("m.gguf")[:2]
    resumed_at = int(second.removeprefix("bytes=").removesuffix("-"))
    assert first == "bytes=0-"
    assert 0 < resumed_at <= HALF


def test_a_stalled_connection_is_given_up_and_resumed(tab, files, packed):
    held = files.behave(packed[0].name, hold_at=100_000)
    tab.run("from llamatab.browser import fetch; usual, fetch.TIMEOUT_MS = fetch.TIMEOUT_MS, 1000")
    try:
        tab.run(f"await store.start('{files.url}/models/p/manifest.json')")
        tab.wait_on_disk("p", sum(shard.stat().st_size for shard in packed[1:]) + 100_000)
        held.hold_at = None  # only the first connection stays stuck
        assert tab.fetch("p") == sums(*packed)
    finally:
        tab.run("fetch.TIMEOUT_MS = usual")
    assert files.ranges(packed[0].name)[-1] == "bytes=100000-"


def test_a_server_that_ignores_range_sends_it_all_again(tab, files, model):
    start_and_pause(tab, files, ranges=False)
    assert tab.fetch("m") == sums(model)
    assert files.ranges("m.gguf") == [f"bytes={HALF}-"]


@pytest.mark.parametrize("etag", [True, False], ids=["new ETag", "no validator"])
@pytest.mark.parametrize("tensors", [6, 2], ids=["same length", "shorter"])
def test_a_file_that_changed_is_not_spliced(tab, files, model, etag, tensors):
    start_and_pause(tab, files, etag=etag)
    write_gguf(model, seed=1, tensors=tensors)
    assert tab.fetch("m") == sums(model)


def test_a_finished_shard_that_changed_is_fetched_again(tab, files, packed, tmp_path):
    (packed[0].parent / "manifest.json").unlink()
    held = files.behave(packed[2].name, hold_at=1000)
    tab.run(f"await store.start('{files.url}/models/p/{packed[0].name}')")
    tab.wait_on_disk("p", packed[0].stat().st_size + packed[1].stat().st_size + 1000)
    tab.run("await store.pause('p')")
    held.release()
    pack(write_gguf(tmp_path / "p.gguf", seed=1), packed[0].parent, max_file_size=250_000)
    (packed[0].parent / "manifest.json").unlink()
    assert tab.fetch("p") == sums(*packed)


def test_pause_keeps_the_bytes_and_resume_asks_only_for_the_rest(tab, files, model):
    start_and_pause(tab, files)
    entry = tab.entries()["m"]
    assert (entry["state"], entry["stored"], entry["size"]) == (
        "paused",
        HALF,
        model.stat().st_size,
    )
    tab.run("await store.start('m')")
    tab.wait_for("m", state="ready")
    assert files.sent() == model.stat().st_size - HALF
    assert tab.fetch("m") == sums(model)


def test_cancelling_the_last_waiter_pauses(tab, files, model):
    held = files.behave("m.gguf", hold_at=HALF)
    tab.run(f"""
seen = []
tasks = [asyncio.ensure_future(store.download('{files.url}/m.gguf', seen.append)) for _ in "ab"]
while len(seen) < 2 or not await store.size('m'): await asyncio.sleep(0.02)
tasks[0].cancel(); await asyncio.wait(tasks[:1]); None""")
    assert tab.entries()["m"]["state"] == "downloading"
    tab.run("tasks[1].cancel(); await asyncio.wait(tasks); None")
    assert tab.entries()["m"]["state"] == "paused"
    assert len(files.gets()) == 1
    held.release()


@pytest.mark.parametrize(
    "how",
    [{"statuses": [503, 429]}, {"head": False}, {"length": False, "ranges": False}, {"gzip": True}],
    ids=["busy at first", "no HEAD", "no length", "gzip unasked"],
)
def test_awkward_servers(tab, files, model, how):
    files.behave("m.gguf", **how)
    assert tab.fetch(f"{files.url}/m.gguf?signature=1") == sums(model)
    assert tab.entries()["m"]["size"] == model.stat().st_size


def test_a_host_that_compresses_unasked_is_inspected_and_checked_by_its_sums(tab, files, packed):
    for shard in packed:
        files.behave(shard.name, gzip=True)
    url = f"{files.url}/models/p/manifest.json"
    assert tab.run(f"(await store.inspect({url!r})).parameters") == 150_000
    assert tab.fetch(url) == sums(*packed)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"<!doctype html><title>Log in</title>", "is a web page"),
        (lambda data: data[:9999] + bytes([data[9999] ^ 1]) + data[10000:], "SHA-256"),
        (lambda data: data[:-100], "truncated"),
        (lambda data: data + b"more", "too long"),
    ],
    ids=["HTML", "flipped byte", "short", "long"],
)
def test_a_bad_shard_is_refused_by_name_and_a_retry_works(tab, files, packed, damage, words):
    good, url = packed[1].read_bytes(), f"{files.url}/models/p/{packed[0].name}"
    packed[1].write_bytes(damage(good))
    refusal = tab.refusal(f"store.fetch_files({url!r})")
    assert refusal.startswith(f"ModelError: {packed[1].name}")
    assert words in refusal
    assert tab.entries().get("p", {}).get("state") != "ready"
    packed[1].write_bytes(good)
    assert tab.fetch(url) == sums(*packed)


@pytest.mark.parametrize(
    ("length", "words"), [(0, "empty"), (100, "truncated"), (HALF, "truncated"), (None, "missing")]
)
def test_a_bad_file_without_sums_leaves_nothing(tab, files, model, length, words):
    good = model.read_bytes()
    model.unlink() if length is None else model.write_bytes(good[:length])
    refusal = tab.refusal(f"store.fetch_files('{files.url}/m.gguf')")
    assert "m.gguf" in refusal
    assert words in refusal
    assert "m" not in tab.entries()
    model.write_bytes(good)
    assert tab.fetch(f"{files.url}/m.gguf") == sums(model)


def test_a_missing_shard_is_named_before_any_download(tab, files, packed):
    (packed[0].parent / "manifest.json").unlink()
    packed[2].unlink()
    refusal = tab.refusal(f"store.download('{files.url}/models/p/{packed[1].name}')")
    assert f"{packed[2].name} is missing" in refusal
    assert files.sent() == 0


def test_a_manifest_of_endless_brackets_is_refused(tab, files):
    (files.folder / "manifest.json").write_text("[" * 100_000)
    assert "did not answer with JSON" in tab.refusal(f"store.download('{files.url}/manifest.json')")


def test_a_renamed_shard_asks_for_the_others(tab, files, packed):
    packed[1].rename(files.folder / "m.gguf")
    assert "shard 2 of 3" in tab.refusal(f"store.download('{files.url}/m.gguf')")


def test_a_tensor_over_the_cap_arrives_in_parts(tab, files, tmp_path):
    folder = files.folder / "big"
    manifest = pack(write_gguf(tmp_path / "b.gguf", tensors=1), folder, max_file_size=30_000)
    assert len(manifest["files"][0]["parts"]) == 4
    url = f"{files.url}/big/manifest.json"
    assert tab.run(f"(await store.inspect({url!r})).parameters") == 25_000
    assert tab.fetch(url) == sums(tmp_path / "b.gguf")


@pytest.mark.parametrize("ranges", [True, False])
def test_inspect_reads_only_the_header(tab, files, ranges):
    big = write_gguf(files.folder / "m.gguf", tensor_size=200_000_000, sparse=True)
    files.behave("m.gguf", ranges=ranges)
    info = tab.run(f"dataclasses.asdict(await store.inspect('{files.url}/m.gguf'))")
    assert (info["parameters"], info["size"]) == (300_000_000, big.stat().st_size)
    assert (info["license"], info["n_vocab"]) == ("mit", 50)
    assert files.sent() < (100_000 if ranges else 100_000_000)
    assert "m" not in tab.entries()


def test_two_sources_with_one_file_name_stay_apart(tab, files, model):
    other = write_gguf(files.folder / "other/m.gguf", seed=1)
    assert tab.fetch(f"{files.url}/m.gguf") == sums(model)
    assert tab.fetch(f"{files.url}/other/m.gguf") == sums(other)
    files.log.clear()
    assert tab.fetch("m") + tab.fetch("m-2") == sums(model, other)
    assert tab.fetch(f"{files.url}/m.gguf") == sums(model)
    assert files.log == []


def test_two_tabs_fetch_each_byte_once_and_the_second_finishes(tab, files, model):
    held = files.behave("m.gguf", hold_at=HALF)
    first, url = tab.another(), f"{files.url}/m.gguf"
    first.run(f"await store.start({url!r})")
    first.wait_on_disk("m", HALF)
    assert tab.wait_for("m", state="downloading")["in_other_tab"]
    assert "another tab" in tab.refusal("store.delete('m')")
    tab.run(f"""
seen = []
task = asyncio.ensure_future(store.download({url!r}, seen.append))
while not seen or seen[-1].done < {HALF}: await asyncio.sleep(0.02)""")
    assert files.ranges("m.gguf") == ["bytes=0-"]
    held.hold_at = None  # only the first tab's connection stays stuck
    first.harness.page.close()
    assert tab.run("(await task).state") == "ready"
    assert files.ranges("m.gguf") == ["bytes=0-", f"bytes={HALF}-"]
    assert files.sent() == model.stat().st_size
    assert tab.fetch("m") == sums(model)


def test_a_job_outlives_its_tab(tab, files, model):
    held = files.behave("m.gguf", hold_at=HALF)
    closing = tab.another()
    closing.run(f"await store.start('{files.url}/m.gguf')")
    closing.wait_on_disk("m", HALF)
    closing.harness.page.close()
    held.release()
    tab.wait_for("m", state="paused", stored=HALF)
    assert tab.fetch("m") == sums(model)
    assert files.ranges("m.gguf") == ["bytes=0-", f"bytes={HALF}-"]
