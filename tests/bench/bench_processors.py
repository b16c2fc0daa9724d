"""Decode speed with a NumPy processor and with the token view's recording, beside neither."""

from llamatab.site.models.sources import STARTER
from tests.bench.rows import Row
from tests.support.browser import MODEL
from tests.support.models import model_path

SET_UP = """
import random
import llamatab
from llamatab.browser import assets
from llamatab.processors import Trace

await assets.require("numpy")
import numpy as np

model = await llamatab.load({model!r}, device="cpu")
bias = np.linspace(0, 1e-3, len(model.vocab), dtype=np.float32)
shuffle = random.Random(0).shuffle

def nudge(input_ids, scores):  # reads and writes every logit, and leaves the text as it is
    return scores + bias

async def speed(processor, record):
    reply = await model.create_chat_completion(
        [dict(role="user", content="Write a long story about a lighthouse keeper.")],
        max_tokens=12,
        ngram_draft=False,
        temperature=0,
        logits_processor=[nudge] * processor,
        trace=Trace() if record else None,
    )
    return reply["timings"]["predicted_per_second"]

async def turns(cases, count):
    speeds, names = {{name: [] for name in cases}}, list(cases)
    for _ in range(count):
        shuffle(names)
        for name in names:
            speeds[name].append(await speed(*cases[name]))
    return speeds
"""

CASES = {
    "plain": (False, False),
    "processor": (True, False),
    "recording": (False, True),
    "both": (True, True),
}


def run(bench):
    # The cost is the same for each token, so it weighs most on the smallest model.
    yield from measure(bench, "360M", bench.server.share(model_path(STARTER)), turns=30)
    bench.close_browsers()
    yield from measure(bench, "135M", MODEL, turns=80)


def measure(bench, size, source, *, turns):
    harness = bench.harness()
    harness.run(SET_UP.format(model=source))
    harness.run(f"await turns({CASES}, 5)")  # until the browser has compiled what runs
    # The differences are a few percent, so many short turns beat a few long ones. They run inside
    # the tab, since each call from Playwright takes a core for a moment.
    speeds = harness.run(f"await turns({CASES}, {bench.rounds * turns})", timeout=900)
    for work, ours, peer_name, peer, least in (
        ("Decode with a NumPy processor", "processor", "no processor", "plain", 0.97),
        ("Decode while recording tokens", "recording", "no recording", "plain", 0.95),
        ("Decode while recording a processor", "both", "the processor alone", "processor", 0.95),
    ):
        samples = (speeds[ours], peer_name, speeds[peer])
        yield Row(f"{work}, {size}", "tokens/s", *samples, at_least=least, paired=True)
