"""Loading the stored 1.7B model, beside only reading its file into fresh memory."""

import asyncio
import time
from functools import partial

import llamatab
from tests.bench.rows import Row
from tests.support.native import real_size_model

# Each way reads the file, in a worker, into WebAssembly memory that is new.
WAYS = {
    "reading it as a File, 16 MB at a time": """
      const file = await handle.getFile();
      for (let at = 0; at < size; at += 2 ** 24) {
        heap.set(new Uint8Array(await file.slice(at, at + 2 ** 24).arrayBuffer()), at);
      }""",
    "one synchronous read": """
      const opened = await handle.createSyncAccessHandle();
      if (opened.read(heap, { at: 0 }) !== size) throw new Error("short read");
      opened.close();""",
}
READ = """(file, way) => new Promise((resolve) => {
  const code = `onmessage = async ({ data: [handle, size] }) => {
    const started = performance.now();
    const pages = Math.ceil(size / 65536);
    const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    const heap = new Uint8Array(memory.buffer);
    ${way}
    postMessage(performance.now() - started);
  }`;
  const worker = new Worker(URL.createObjectURL(new Blob([code])));
  worker.onmessage = ({ data }) => {
    worker.terminate();
    resolve(data);
  };
  worker.postMessage([file.handle, file.size]);
})"""
SETTLE_SECONDS = 2.5  # the browser takes a while to free an ended worker's memory


async def load_ms(source):
    await asyncio.sleep(SETTLE_SECONDS)
    started = time.perf_counter()
    async with await llamatab.load(source, device="cpu"):
        return 1000 * (time.perf_counter() - started)


async def read_ms(source, way):
    from pyodide.code import run_js

    await asyncio.sleep(SETTLE_SECONDS)
    [file] = (await llamatab.store.fetch_files(source)).shards
    return await run_js(READ)(file, way)


def run(bench):
    harness, source = bench.harness(), bench.server.share(real_size_model())
    load, read = (partial(harness.call, each, 600, source=source) for each in (load_ms, read_ms))
    load()  # which downloads it
    ways = (partial(read, way=way) for way in WAYS.values())
    loads, *reads = bench.alternate(load, *ways, times=3)
    for name, times in zip(WAYS, reads, strict=True):
        yield Row("Loading SmolLM2-1.7B Q4_0", "ms", loads, name, times, at_most=1.5)
