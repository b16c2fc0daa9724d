"""Chooses the size of the context, or checks the caller's, against the memory at hand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import ModelError
from ...store.info import DEFAULT_CONTEXT, Fit, ModelInfo

# The CPU reads a longer prompt too slowly for it to be of use unasked.
_LARGEST_DEFAULT = 16384
# What the device can spare is only a guess, so it never cuts the context below this.
_SMALLEST_USEFUL = 2048
# A context above the usual one may take this share of what the weights take.
_CHEAP = 0.25


def choose_context(
    info: ModelInfo,
    wanted: int | None,
    settings: Mapping[str, Any],
    *,
    heap: int,
    device_memory: int | None,
) -> tuple[int, list[str]]:
    """The size, and the notices that go with it. Raises ModelError if the model cannot load.

    `settings` are those that `ModelInfo.fit` takes.
    """

    def fit(n_ctx: int) -> Fit:
        return info.fit(n_ctx, heap=heap, device_memory=device_memory, **settings)

    trained = info.n_ctx_train or DEFAULT_CONTEXT
    n_ctx = usual = wanted or min(trained, DEFAULT_CONTEXT)
    if not wanted and fit(usual).verdict == "too large":
        in_heap = info.largest_context(usual, heap=heap, **settings)
        # A GPU may have memory of its own, which the browser does not report.
        known = None if settings.get("n_gpu_layers") else device_memory
        in_device = info.largest_context(usual, heap=heap, device_memory=known, **settings)
        n_ctx = min(in_heap, max(in_device, _SMALLEST_USEFUL)) or usual
    elif not wanted and not settings.get("embeddings"):
        most = info.estimate_memory(usual, **settings) + _CHEAP * info.size
        while (larger := min(2 * n_ctx, trained, _LARGEST_DEFAULT)) > n_ctx:
            if fit(larger).verdict != "fits" or info.estimate_memory(larger, **settings) > most:
                break
            n_ctx = larger

    chosen = fit(n_ctx)
    if not chosen.loads:
        raise ModelError(chosen.message)
    notices = []
    if n_ctx < usual:
        notices.append(
            f"The context is cut from {usual:,} tokens to {n_ctx:,} to save memory. A smaller "
            "model leaves more room, and so does setting cache_type_k and cache_type_v to q8_0."
        )
    if chosen.verdict == "too large":
        notices.append(f"The browser may close this tab. {chosen.message}")
    return n_ctx, notices
