"""A verified download into OPFS, beside wllama's unverified one, from a loopback server."""

import functools
from statistics import median

from llamatab.site.models.pack import pack
from tests.bench.rows import Row
from tests.support.model_server import ModelServer
from tests.support.models import model_path

ENOUGH_MB_PER_SECOND = 100
ALLOWED_SLOWDOWN = 1.5

OURS = """
import time
from llamatab import store
started = time.perf_counter()
model = await store.download({url!r})
seconds = time.perf_counter() - started
await store.delete(model.name)
seconds
"""

STOCK = """async ([module, urls]) => {
  const cache = new (await import(module)).CacheManager();
  const started = performance.now();
  await Promise.all(urls.map((url) => cache.download(url)));
  const seconds = (performance.now() - started) / 1000;
  await cache.clear();
  return seconds;
}"""


def run(bench):
    harness = bench.harness()
    harness.run("from llamatab import store; await store.list(); None")
    with ModelServer(bench.folder) as server:
        for label, cap in (("one file", 1 << 30), ("shards", 50_000_000)):
            folder = f"download-{cap}"
            manifest = pack(model_path(), bench.folder / folder, max_file_size=cap, name="timed")
            base = f"{server.url}/{folder}"
            urls = [f"{base}/{file['name']}" for file in manifest["files"]]
            module = f"{bench.server.url}runtime/wllama/index.js"
            ours, stock = (
                [manifest["size"] / 1e6 / seconds for seconds in samples]
                for samples in bench.alternate(
                    functools.partial(harness.run, OURS.format(url=f"{base}/manifest.json")),
                    functools.partial(harness.page.evaluate, STOCK, [module, urls]),
                )
            )
            # Either is enough: the fixed speed, or the peer's within the allowed slowdown.
            target = min(ENOUGH_MB_PER_SECOND / median(stock), 1 / ALLOWED_SLOWDOWN)
            work = f"Verified download of {manifest['size'] / 1e6:.0f} MB, {label}"
            yield Row(work, "MB/s", ours, "wllama, unverified", stock, at_least=round(target, 3))
