"""Tokens and their probabilities as HTML and SVG, for the console and for notebooks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from html import escape

_DARKEST_BITS = 12
_COLOURS = ("#d9730d", "#2f7fd1")
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 640, 200, 32, 24, 20


def bits(logprob: float) -> float:
    """The surprise of an event with this natural log probability."""
    return abs(logprob) / math.log(2)


def shaded(texts: Sequence[str], logprobs: Sequence[float | None]) -> str:
    """A text whose tokens are darker the more surprising they are."""

    def token(text: str, logprob: float | None) -> str:
        if logprob is None:
            return escape(text)
        shade = f"rgba(217,115,13,{0.7 * min(bits(logprob) / _DARKEST_BITS, 1):.2f})"
        title = f"{math.exp(logprob):.1%}, {bits(logprob):.1f} bits"
        return f'<span title="{title}" style="background:{shade}">{escape(text)}</span>'

    return f'<span style="white-space:pre-wrap">{"".join(map(token, texts, logprobs))}</span>'


def plot(lines: Mapping[str, Sequence[float | None]]) -> str:
    """Up to two named lines, with a value in bits for each token that has one."""
    points = {
        name: [(i, v) for i, v in enumerate(values) if v is not None and math.isfinite(v)]
        for name, values in lines.items()
    }
    count = max(map(len, lines.values()), default=0)
    highest = math.ceil(max((v for line in points.values() for _, v in line), default=0)) or 1
    floor = _HEIGHT - _BOTTOM
    across, up = (_WIDTH - _LEFT - 4) / max(count - 1, 1), (floor - _TOP) / highest
    parts = [
        f'<path d="M{_LEFT} {_TOP}V{floor}H{_WIDTH}" fill="none" stroke="gray"/>',
        _label(_LEFT - 4, _TOP + 4, str(highest), "end"),
        _label(_LEFT - 4, floor, "0", "end"),
        _label(_WIDTH, _HEIGHT - 4, f"{count} tokens", "end"),
    ]
    for index, ((name, line), colour) in enumerate(zip(points.items(), _COLOURS, strict=False)):
        places = " ".join(f"{_LEFT + i * across:.1f},{floor - v * up:.1f}" for i, v in line)
        parts.append(f'<polyline points="{places}" fill="none" stroke="{colour}"/>')
        parts.append(_label(_LEFT + 120 * index, 12, f"{name} (bits)", "start", colour))
    size = f'width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    font = 'font-family="sans-serif" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(parts)}</svg>'


def _label(x: int, y: int, text: str, anchor: str, colour: str = "gray") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'
