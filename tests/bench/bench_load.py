"""Loading the stored 1.7B model, beside only reading its file into fresh memory."""

import asyncio
import time
from functools import partial

import llamatab
from tests.bench.rows import Row
from tests.support.native import real_size_model

# The quickest way that a page has: one read, in a worker, straight into WebAssembly's memory.
READ = """(file) => new Promise((resolve, reject) => {
  const code = `onmessage = async ({ data: handle }) => {
    const started = performance.now();
    const opened = await handle.createSyncAccessHandle();
    const pages = Math.ceil(opened.getSize() / 65536);
    const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    const count = opened.read(new Uint8Array(memory.buffer), { at: 0 });
    opened.close();
    postMessage([count, performance.now() - started]);
  }`;
  const worker = new Worker(URL.createObjectURL(new Blob([code])));
  worker.onerror = reject;
  worker.onmessage = ({ data }) => {
    worker.terminate();
    resolve(data);
  };
  worker.postMessage(file.handle);
})"""
SETTLE_SECONDS = 2.5  # the browser takes a while to free an ended worker's memory


async def load_ms(source):
    await asyncio.sleep(SETTLE_SECONDS)
    started = time.perf_counter()
    async with await llamatab.load(source, device="cpu"):
        return 1000 * (time.perf_counter() - started)


async def read_ms(source):
    from pyodide.code import run_js

    await asyncio.sleep(SETTLE_SECONDS)
    [file] = (await llamatab.store.fetch_files(source)).shards
    count, elapsed = await run_js(READ)(file)
    assert count == file.size
    return elapsed


def run(bench):
    harness, source = bench.harness(), bench.server.share(real_size_model())
    load, read = (partial(harness.call, each, 600, source=source) for each in (load_ms, read_ms))
    load()  # which downloads it
    loads, reads = bench.alternate(load, read)
    yield Row("Loading SmolLM2-1.7B Q4_0", "ms", loads, "reading it", reads, at_most=1.5)
