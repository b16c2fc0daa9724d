"""Our kernels must not make the model worse.

Unmodified wllama gives no logits, so the peer is our engine with the stock kernels.
"""

from tests.bench.contenders import PROSE, Ours
from tests.bench.rows import Row
from tests.support.models import Q4_0, Q8_0, model_path
from tests.support.native import real_size_model

# The first tokens are a prompt and the rest are forced, so prefill and decode both count.
_PERPLEXITY = """
from llamatab.browser.assets import require

await require("numpy")
import numpy as np

ids = (await {model}.tokenize({text!r}))[:{length}]
prompt, losses = ids[:32], []

def force_and_score(input_ids, scores):
    wanted = ids[len(input_ids)]
    losses.append(float(np.logaddexp.reduce(scores.astype(float)) - scores[wanted]))
    return np.where(np.arange(len(scores)) == wanted, 0, -np.inf).astype(np.float32)

count = len(ids) - len(prompt)
await {model}.create_completion(prompt, max_tokens=count, logits_processor=[force_and_score])
assert len(losses) == count
float(np.exp(np.mean(losses)))
"""


def run(bench):
    harness, length = bench.harness(), 64 if bench.quick else 320

    def perplexity(path, *, kernels):
        with Ours(harness, path, kernels=kernels) as ours:
            source = _PERPLEXITY.format(model=ours.name, text=PROSE, length=length)
            return [harness.run(source, timeout=600)]

    # The small model's widths are no multiple of 256, so it cannot hold the K types.
    for name, path in (
        ("135M Q8_0", model_path(Q8_0)),
        ("135M Q4_0", model_path(Q4_0)),
        ("1.7B Q4_K_M", real_size_model("q4_k_m")),
    ):
        own, stock = perplexity(path, kernels=True), perplexity(path, kernels=False)
        work = f"SmolLM2-{name} on {length} tokens"
        yield Row(work, "perplexity", own, "stock kernels", stock, at_least=0.99, at_most=1.01)
