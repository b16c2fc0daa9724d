"""Loading the stored 1.7B model, beside only reading its file into fresh memory."""

import asyncio
import time
from functools import partial

import llamatab
from tests.bench.rows import Row
from tests.bench.session import watch_for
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
# Both times are in milliseconds since the navigation began.
AWAIT_SESSION = """async (attribute) => {
  await llamatab.runPython(`
import asyncio
while not app_session.${attribute}:
    await asyncio.sleep(0.02)`);
  return { ready: performance.now(), drawn: await appeared };
}"""
# Clearing the browser's cache would not do: the code lies beside the service worker's files.
SAVE_NO_CODE = (
    "--js-flags=--wasm-caching-threshold=2000000000 --wasm-caching-hard-threshold=2000000000"
)
SETTLE_SECONDS = 2.5  # the browser takes a while to free an ended worker's memory
VISIT_SECONDS = 2.5  # Chromium saves a module's machine code after two seconds without new code


async def load_ms(source):
    await asyncio.sleep(SETTLE_SECONDS)
    started = time.perf_counter()
    async with await llamatab.load(source, device="cpu"):
        ms = 1000 * (time.perf_counter() - started)
        await asyncio.sleep(VISIT_SECONDS)
        return ms


async def read_ms(source, way):
    from pyodide.code import run_js

    await asyncio.sleep(SETTLE_SECONDS)
    [file] = (await llamatab.store.fetch_files(source)).shards
    return await run_js(READ)(file, way)


class Visitor:
    """Someone who returns to the app, in a browser of their own, with a model in use or none."""

    def __init__(self, bench, source, flags):
        self.source = source
        self.app = bench.app(flags)
        if source:
            self.app.python(f"await models.use(session, {source!r}, device='cpu')\nNone")
        watch_for(self.app.page, "#topbar h1")
        self._leave()

    def visit(self):
        """The page is ready with its model or, with none, where it would begin to load one."""
        page = self.app.page
        time.sleep(SETTLE_SECONDS)
        page.goto(self.app.url)
        times = page.evaluate(AWAIT_SESSION, "model" if self.source else "choices_known")
        started_early = self.app.python("session.model and session.model.report['started_early']")
        assert bool(started_early) == bool(self.source)
        self._leave()
        return times

    def _leave(self):
        time.sleep(VISIT_SECONDS)
        self.app.page.goto("about:blank")


def beside_reads(work, times, reads):
    for name, peer in zip(WAYS, reads, strict=True):
        yield Row(work, "ms", times, name, peer, at_most=1.5)


def run(bench):
    source = bench.server.share(real_size_model())
    harness = bench.harness()
    load = partial(harness.call, load_ms, 600, source=source)
    reads = [partial(harness.call, read_ms, 600, source=source, way=way) for way in WAYS.values()]

    def first_load():
        harness.restart()
        return load()

    load()  # which downloads it
    first_loads, loads, *read_times = bench.alternate(first_load, load, *reads, times=3)
    yield from beside_reads("Loading SmolLM2-1.7B Q4_0", loads, read_times)
    yield from beside_reads("The first load of a script's page", first_loads, read_times)

    for visit, flags in [("a visit", []), ("a visit with no saved machine code", [SAVE_NO_CODE])]:
        visitors = [Visitor(bench, each, flags) for each in (source, None)]
        for visitor in 2 * visitors:  # Chromium takes two visits to save all its code
            visitor.visit()
        full, bare, *read_times = bench.alternate(*(v.visit for v in visitors), *reads, times=3)
        # The load runs beside Python's boot, and so all that it takes from that counts too.
        added = [ours["ready"] - none["ready"] for ours, none in zip(full, bare, strict=True)]
        yield from beside_reads(f"The wait that the model adds to {visit}", added, read_times)
        for moment, key in [("ready", "ready"), ("first drawn", "drawn")]:
            ours, peer = ([times[key] for times in runs] for runs in (full, bare))
            yield Row(f"The app is {moment}, on {visit}", "ms", ours, "with no model", peer)
        for visitor in visitors:
            visitor.app.page.context.close()
