"""Structured progress, shared by downloads, loading and prompt reading."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    """`done` of `total`: tokens while prefilling, bytes in the other stages."""

    stage: Literal["download", "verify", "load", "prefill"]
    done: int
    total: int

    @property
    def fraction(self) -> float:
        return min(self.done / self.total, 1.0) if self.total else 0.0


OnProgress = Callable[[Progress], object]
