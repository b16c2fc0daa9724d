"""How speed grows with the number of threads. It downloads no model."""

import os

from llamatab.site.builder import build_site
from llamatab.site.config import SiteConfig
from tests.bench.bench_cpu import beside_native
from tests.bench.contenders import Ours
from tests.bench.seeded_model import write_seeded_model


def run(bench):
    site = bench.folder / "site-without-models"
    build_site(SiteConfig(models=()), site, link=True)
    harness, path = bench.harness(server=bench.serve(site)), write_seeded_model(bench.folder)
    for threads in (count for count in (1, 2, 4, 8, 16) if count <= os.cpu_count()):
        with Ours(harness, path, n_threads=threads) as ours:
            yield from beside_native(bench, ours, f"seeded Q4_0, n_threads={threads}")
