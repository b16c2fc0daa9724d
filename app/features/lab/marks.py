"""How tokens and their probabilities are shown, wherever the lab shows them."""

import math

from llamatab.formats.token_charts import bits
from llamatab.processors import Step

from ...ui.html import Html, h, join

# The lowest probability of each colour, likeliest first.
_BANDS = (0.8, 0.5, 0.2, 0.05, 0.0)


def label(text: str) -> str:
    """Every token needs something to point at, even a newline or half a character."""
    return text.replace("\n", "↵\n") or "·"


def visible(text: str) -> str:
    """Spaces and control characters tell tokens apart, so they get marks."""
    marks = {" ": "␣", "\n": "↵", "\t": "⇥"}
    return "".join(marks.get(c) or (c if c.isprintable() else ascii(c)[1:-1]) for c in text) or "·"


def percent(logprob: float) -> str:
    if logprob == -math.inf:
        return "banned"
    probability = math.exp(logprob)
    return f"{probability:.1%}" if probability >= 0.0005 else "< 0.1%"


def logprob_of(step: Step) -> float | None:
    return chosen.before if (chosen := step.chosen) else None


def band(logprob: float | None) -> str:
    """The class that colours a token. One that was given has no probability."""
    if logprob is None:
        return "given"
    return f"band-{next(i for i, least in enumerate(_BANDS) if math.exp(logprob) >= least)}"


def token(text: str, logprob: float | None) -> Html:
    """One that cannot be selected."""
    title = None if logprob is None else f"{percent(logprob)}, {bits(logprob):.1f} bits"
    return join(h.wbr(), h.span(label(text), class_=["token", band(logprob)], title=title))


def scale() -> Html:
    labels = [f"≥ {least:.0%}" for least in _BANDS[:-1]] + [f"< {_BANDS[-2]:.0%}"]
    return h.span(
        "Model's probability ",
        [h.span(text, class_=["token", f"band-{i}"]) for i, text in enumerate(labels)],
    )


def plot(svg: str, description: str) -> Html:
    """`svg` is from `llamatab.formats.token_charts`, which escapes what it quotes."""
    return h.div(Html(svg), class_="token-plot", role="img", aria_label=description)
