"""Loading the stored 1.7B model, beside only reading its file into fresh memory."""

import asyncio
import time
from functools import partial

import llamatab
from tests.bench.rows import Row
from tests.support.native import real_size_model

# Each way reads the file, in a worker, into WebAssembly memory that is new. The quickest comes
# first, so that freeing the other's buffers does not slow it.
WAYS = {
    "one synchronous read": """
      const opened = await handle.createSyncAccessHandle();
      if (opened.read(heap, { at: 0 }) !== size) throw new Error("short read");
      opened.close();""",
    "reading it as a File, 16 MB at a time": """
      const file = await handle.getFile();
      for (let at = 0; at < size; at += 2 ** 24) {
        heap.set(new Uint8Array(await file.slice(at, at + 2 ** 24).arrayBuffer()), at);
      }""",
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
VISIT_SECONDS = 2.5  # Chromium saves a module's machine code after two seconds without new code


async def load_ms(source, early=False):
    from llamatab.browser import assets

    if early:
        await (await assets.import_js("engine/head-start.js")).startEarly()
    await asyncio.sleep(SETTLE_SECONDS)
    started = time.perf_counter()
    async with await llamatab.load(source, device="cpu") as model:
        ms = 1000 * (time.perf_counter() - started)
        await asyncio.sleep(VISIT_SECONDS)
        return ms, model.report["started_early"]


async def read_ms(source, way):
    from pyodide.code import run_js

    await asyncio.sleep(SETTLE_SECONDS)
    [file] = (await llamatab.store.fetch_files(source)).shards
    return await run_js(READ)(file, way)


def run(bench):
    source = bench.server.share(real_size_model())
    regular, newcomer = bench.harness(), bench.harness()
    load, read = (partial(regular.call, each, 600, source=source) for each in (load_ms, read_ms))

    def visit(harness):
        harness.restart()
        return harness.call(load_ms, 600, source=source, early=True)

    def visit_without_saved_code():
        page = newcomer.page
        page.goto("about:blank")
        page.context.new_cdp_session(page).send("Network.clearBrowserCache")
        return visit(newcomer)

    for harness in (regular, newcomer):
        visit(harness)  # which downloads it, and notes the engine's shape
    contenders = [partial(visit, regular), load, visit_without_saved_code]
    contenders += [partial(read, way=way) for way in WAYS.values()]
    visits, loads, first_visits, *reads = bench.alternate(*contenders, times=3)
    for work, runs, is_early in [
        ("Loading SmolLM2-1.7B Q4_0", loads, False),
        ("The same in a new page, with the engine started ahead", visits, True),
        ("That again, with no machine code saved from earlier visits", first_visits, True),
    ]:
        assert {early for _, early in runs} == {is_early}
        for name, times in zip(WAYS, reads, strict=True):
            yield Row(work, "ms", [ms for ms, _ in runs], name, times, at_most=1.5)
