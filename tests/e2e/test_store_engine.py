"""Stored files in the real engine, and our shards in native llama.cpp."""

# ruff: noqa: F401, F811 - fixtures are imported by name

import shutil
import subprocess
import time

import pytest

from llamatab.site.models.pack import pack
from tests.support.browser import Harness
from tests.support.gguf_files import tensor_bytes, widen, write_gguf
from tests.support.models import tiny_model
from tests.support.store_tab import StoreTab, files, tab

COMPLETE = """
async def complete(source):
    async with await llamatab.load(source, n_ctx=128, n_threads=1, device="cpu") as model:
        reply = await model.create_completion([5, 6, 7], max_tokens=12, temperature=0, logprobs=1)
    return reply["choices"][0]["logprobs"]["token_logprobs"]
"""


@pytest.fixture
def whole(files):
    return shutil.copy(tiny_model(n_vocab=512), files.folder / "whole.gguf")


def native(tool, *arguments):
    path = shutil.which(tool)
    assert path, f"{tool} is not on PATH. Install llama.cpp."
    command = [path, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, timeout=60).stdout


def test_native_shards_that_finish_out_of_order_equal_the_unsplit_file(tab, files, whole):
    native("llama-gguf-split", "--split", "--split-max-tensors", 7, whole, files.folder / "s")
    shards = sorted(files.folder.glob("s-*-of-00003.gguf"))
    holds = [files.behave(shard.name, hold_at=100) for shard in shards]
    tab.run(COMPLETE + f"await store.start('{files.url}/{shards[1].name}')")
    arrived = 300
    for index in (2, 0, 1):
        assert tab.wait_for("s", stored=arrived)["state"] == "downloading"
        holds[index].release()
        arrived += shards[index].stat().st_size - 100
    tab.wait_for("s", state="ready")

    # A reply is written while another model is on its way.
    write_gguf(files.folder / "other.gguf")
    files.behave("other.gguf", hold_at=100)
    tab.run(f"await store.start('{files.url}/other.gguf')")
    expected = tab.run(f"await complete(await pick('{files.url}/whole.gguf'))")
    assert len(set(expected)) > 1
    assert tab.run("await complete('s')") == expected
    assert tab.entries()["other"]["state"] == "downloading"


def test_shards_that_were_served_in_parts_load(tab, files, whole):
    manifest = pack(whole, files.folder / "parts", max_file_size=30_000, name="parts")
    assert len(manifest["files"][0]["parts"]) > 1
    tab.run(COMPLETE)
    expected = tab.run(f"await complete('{files.url}/whole.gguf')")
    assert tab.run(f"await complete('{files.url}/parts/manifest.json')") == expected


def test_native_llama_cpp_loads_and_merges_our_shards(tmp_path):
    whole = tiny_model(n_vocab=512)
    pack(whole, tmp_path, max_file_size=60_000)
    first, *others = sorted(tmp_path.glob("*.gguf"))
    assert len(others) >= 2
    text = native("llama-simple", "-m", first, "-n", 12, "a b")
    assert len(text) > 12
    assert text == native("llama-simple", "-m", whole, "-n", 12, "a b")
    native("llama-gguf-split", "--merge", first, tmp_path / "merged.gguf")
    assert tensor_bytes(tmp_path / "merged.gguf") == tensor_bytes(whole)


def resident_megabytes(session):
    """The memory of all of the browser's processes."""
    processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
    ids = ",".join(str(process["id"]) for process in processes)
    sizes = subprocess.run(["ps", "-o", "rss=", "-p", ids], capture_output=True, text=True).stdout
    return sum(map(int, sizes.split())) / 1000


def test_a_file_of_2_5_gb_is_stored_in_flat_memory_and_loads(open_browser, server, files):
    template = tiny_model(n_vocab=512, n_layer=10, quantization="F32")
    big = widen(template, files.folder / "big.gguf", n_embd=2048, n_ff=7680)
    assert big.stat().st_size > 2.5e9
    context = open_browser()
    session = context.browser.new_browser_cdp_session()
    own = StoreTab(Harness(context.pages[0], server))
    heap = "import pyodide_js; pyodide_js._module.HEAP8.length"
    assert own.run(f"(await store.inspect('{files.url}/big.gguf')).size") == big.stat().st_size
    heap_before, before = own.run(heap), resident_megabytes(session)
    try:
        own.run(f"task = asyncio.ensure_future(store.download('{files.url}/big.gguf'))")
        peak = before
        while not own.run("task.done()"):
            peak = max(peak, resident_megabytes(session))
            time.sleep(0.5)
        assert own.run("task.result().stored") == big.stat().st_size
        assert own.run("(await store.inspect('big')).n_embd") == 2048
        assert own.run(heap) == heap_before
        print(f"The browser grew by {peak - before:.0f} MB.")
        assert peak - before < 400
        source = """
async with await llamatab.load('big', n_ctx=128, device="cpu", build={!r}) as model:
    reply = await model.create_completion([5], max_tokens=1, temperature=0, logprobs=3)
reply["choices"][0]["logprobs"]"""
        # The main build is given the file whole, and the compat build is given shards.
        whole, sharded = (own.run(source.format(each), timeout=120) for each in ("main", "compat"))
        assert len(whole["tokens"]) == 1 and sharded == whole
    finally:
        own.run("await store.delete('big')", timeout=60)
        big.unlink()


@pytest.mark.parametrize("number", [42, 43], ids=["Q2_0", "F8_E4M3"])
def test_the_newest_tensor_types_load(tab, files, number):
    # The gguf package cannot write them, so the last tensor, all zeros, is relabelled.
    last = "blk.1.ffn_down.weight"
    data = bytearray(tiny_model(n_vocab=512, fill={last: 0}).read_bytes())
    (files.folder / "old.gguf").write_bytes(data)
    data[data.index(last.encode()) + len(last) + 4 + 2 * 8] = number
    (files.folder / "new.gguf").write_bytes(data)
    old, new = tab.run(
        COMPLETE + f"[await complete('{files.url}/' + n + '.gguf') for n in ('old', 'new')]"
    )
    assert new == pytest.approx(old, abs=0.01)


def test_a_model_past_the_heap_is_refused_before_its_download(tab, files):
    write_gguf(files.folder / "huge.gguf", tensor_size=800_000_000, sparse=True)
    refusal = tab.refusal(f"llamatab.load('{files.url}/huge.gguf', build='compat', device='cpu')")
    assert "more than the engine's 4 GiB heap" in refusal
    assert files.sent() < 1_000_000
    assert "huge" not in tab.entries()
