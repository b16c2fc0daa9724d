"""Decode while another process holds a core."""

import subprocess
import sys

from tests.bench.contenders import Ours
from tests.bench.rows import Row
from tests.support.models import model_path

REPLY = 96


def run(bench):
    harness, path = bench.harness(), model_path()
    with Ours(harness, path) as default, Ours(harness, path, n_threads=1) as single:

        def disturbed():
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
                try:
                    return default.decode(REPLY)
                finally:
                    neighbour.kill()

        default.decode(3 * REPLY)  # until the browser has finished compiling in the background
        own, alone = bench.alternate(disturbed, lambda: single.decode(REPLY), times=3)
        work = f"Decode on {default.report['threads']} threads beside a busy process, Q8_0"
        peer = "our one thread, undisturbed"
        yield Row(work, "tokens/s", own, peer, alone, at_least=0.7, paired=True)
