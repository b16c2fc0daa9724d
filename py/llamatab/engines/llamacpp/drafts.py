"""Decides whether a reply drafts from its own text. static/engine/hooks/drafts.js does that."""

from __future__ import annotations

from ...errors import UnsupportedError
from ..protocol import Json, Request
from .instance import draft_source
from .lane_cache import LaneCache
from .setup import Setup

# With these the server misses a token's probabilities, or the place where the reply ends.
_UNDRAFTABLE = ("post_sampling_probs", "n_indent", "t_max_predict_ms")


def plan(request: Request, setup: Setup, cache: LaneCache, *, steered: bool) -> Json | None:
    """The hooks' orders. Unless it is asked for, a reply drafts only if no token can change."""
    wanted = request.options.get("ngram_draft")
    obstacles = {
        "a draft model or a projector": draft_source(setup) != "ngram",
        "a recurrent model": not cache.rewinds,
        **{name: request.options.get(name) for name in _UNDRAFTABLE},
    }
    obstacle = next((name for name, present in obstacles.items() if present), None)
    if wanted and obstacle:
        raise UnsupportedError(f"ngram_draft cannot be combined with {obstacle}. Leave it out.")
    if obstacle or not (cache.is_exact if wanted is None else wanted):
        return None
    stops = request.options.get("stop", ()) if steered else ()
    # Past a sliding window, the keys that are summed together depend on where a batch begins.
    window = setup.info.footprint.window if setup.info.footprint else 0
    return {
        "stopBytes": [byte for stop in stops for byte in stop.encode()[-1:]],
        "until": cache.cells if wanted or cache.is_plain else window,
    }
