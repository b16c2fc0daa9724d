"""One line of the benchmark's Markdown table."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

HEADER = "| Work | llamatab | Peer | | Ratio | Target |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    """Samples of ours beside a peer's. The ratio is that of their medians."""

    work: str
    unit: str
    ours: Sequence[float]
    peer_name: str
    peer: Sequence[float]
    at_least: float | None = None
    at_most: float | None = None
    inverted: bool = False
    """Gives peer / ours, for targets such as "ten times sooner"."""
    paired: bool = False
    """Takes the median of each round's ratio, in which the machine's slow drift cancels."""

    @property
    def ratio(self) -> float:
        if self.paired:
            return median(self._ratios())
        ratio = median(self.ours) / median(self.peer)
        return 1 / ratio if self.inverted else ratio

    @property
    def interval(self) -> tuple[float, float] | None:
        """Where a paired ratio lies with 95% confidence, by the sign test."""
        count = len(self.ours)
        beyond = int((count - 1.96 * count**0.5 + 1) / 2) - 1
        if not self.paired or beyond < 0:
            return None
        ratios = sorted(self._ratios())
        return ratios[beyond], ratios[-1 - beyond]

    def _ratios(self) -> list[float]:
        pairs = zip(self.ours, self.peer, strict=True)
        return [b / a if self.inverted else a / b for a, b in pairs]

    @property
    def met(self) -> bool:
        return (self.at_least or 0) <= self.ratio <= (self.at_most or float("inf"))

    def __str__(self) -> str:
        limits = {"at least": self.at_least, "at most": self.at_most}
        target = ", ".join(f"{word} {limit:g}" for word, limit in limits.items() if limit)
        verdict = target and f"{target}: {'met' if self.met else 'MISSED'}"
        cells = [f"{self.work} ({self.unit})", _spread(self.ours), self.peer_name]
        interval = " ({:.3f} to {:.3f})".format(*self.interval) if self.interval else ""
        cells += [_spread(self.peer), f"{self.ratio:#.4g}{interval}", verdict]
        return f"| {' | '.join(cells)} |"


def _spread(samples: Sequence[float]) -> str:
    def figure(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:#.4g}"

    middle = figure(median(samples))
    if len(samples) == 1:
        return middle
    return f"{middle} ({figure(min(samples))} to {figure(max(samples))})"
