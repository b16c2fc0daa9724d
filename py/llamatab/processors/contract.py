"""What a processor is. This module does not import NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Ids: TypeAlias = "NDArray[np.intc]"
"""[n]: the prompt's tokens, then the reply's so far."""
Scores: TypeAlias = "NDArray[np.float32]"
"""[n_vocab]: logits, in a buffer that the next token reuses. Copy it to keep it."""

Processor: TypeAlias = Callable[[Ids, Scores], Any]
"""Returns the new scores, or `None` after editing them in place. It may be async, and have:

- `reset()`, called before each reply;
- `accept(token)`, called with each token of the reply;
- `fork()`, which gives a copy with a state of its own, so that replies can share batches;
- `name`, for errors and costs;
- `unsettled` and `rewind(count)`, to take tokens back. See `Rewind`.
"""
StoppingCriterion: TypeAlias = Callable[[Ids, Scores], Any]
"""Asked before each token, with the model's own scores. A true result ends the reply there."""


class Rewind(Exception):
    """Raised by a processor's `accept` to take back the last `count` tokens, that one included.

    The processor's `unsettled` attribute says how many of the latest tokens it may still take
    back; the stream withholds those. Once they are gone, each processor that has `rewind(count)`
    is told, and the others are reset and accept the remaining tokens again.
    """

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count


def name_of(processor: object) -> str:
    """Its `name`, else the name of its function or class."""
    for attribute in ("name", "__name__"):
        if isinstance(name := getattr(processor, attribute, None), str):
            return name
    if wrapped := getattr(processor, "func", None):  # functools.partial
        return name_of(wrapped)
    return type(processor).__name__
