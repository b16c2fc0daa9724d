"""A record of how each token of a reply was chosen. This module does not import NumPy."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..errors import FormatError, OptionError
from ..formats import token_charts

FORMAT = 1
MAX_CANDIDATES = 100


class Candidate(NamedTuple):
    """A token's log probability before and after the processors, at temperature 1."""

    token: int
    text: str
    before: float
    after: float


@dataclass(frozen=True)
class Step:
    """One token of the reply. A token given as a prefix has no candidates."""

    token: int
    text: str
    """What it adds to the reply: empty until a character's last byte arrives."""
    candidates: tuple[Candidate, ...] = ()
    """The likeliest before, the likeliest after and the token itself; likeliest before first."""
    entropy_before: float = 0.0
    """In bits, as is `entropy_after`."""
    entropy_after: float = 0.0
    ruled_out: tuple[int, ...] = ()
    """The candidates that the reply's shape did not allow. Known once the reply has ended."""

    @property
    def chosen(self) -> Candidate | None:
        return next((each for each in self.candidates if each.token == self.token), None)


@dataclass
class Trace:
    """Pass one as `trace=` to a request, which fills it in as the reply grows."""

    top: int = 8
    """How many of the likeliest tokens each step keeps."""
    steps: list[Step] = field(default_factory=list)
    costs: list[tuple[str, float]] = field(default_factory=list)
    """Each processor's name and its milliseconds per token, in order."""
    rewinds: list[tuple[int, str]] = field(default_factory=list)
    """The index of a step, and text that was taken back there."""

    def __post_init__(self) -> None:
        if not isinstance(self.top, int) or not 1 <= self.top <= MAX_CANDIDATES:
            raise OptionError(f"top is {self.top!r:.60}; choose 1 to {MAX_CANDIDATES}.")

    @property
    def tokens(self) -> list[int]:
        return [step.token for step in self.steps]

    def branch(self, index: int, token: int) -> Trace:
        """A trace that ends with the candidate `token` at step `index`.

        Generate the rest with `trace=branch, prefix_tokens=branch.tokens`.
        """
        if not 0 <= index < len(self.steps):
            raise OptionError(f"There is no step {index}: the trace has {len(self.steps)}.")
        step = replace(self.steps[index], token=token)
        if step.chosen is None:
            raise OptionError(f"Token {token} is not among the candidates of step {index}.")
        steps = [*self.steps[:index], replace(step, text=step.chosen.text)]
        return Trace(self.top, steps, rewinds=[each for each in self.rewinds if each[0] < index])

    def _repr_html_(self) -> str:
        """The reply, shaded by how much each token surprised the model, above its plot."""
        text = token_charts.shaded([step.text for step in self.steps], self._logprobs())
        return f"<p>{text}</p>{self._repr_svg_()}"

    def _repr_svg_(self) -> str:
        surprise = [None if each is None else token_charts.bits(each) for each in self._logprobs()]
        entropy = [step.entropy_before if step.candidates else None for step in self.steps]
        return token_charts.plot({"Surprise": surprise, "Entropy": entropy})

    def _logprobs(self) -> list[float | None]:
        return [chosen.before if (chosen := step.chosen) else None for step in self.steps]

    def to_json(self) -> dict[str, Any]:
        """Strict JSON, kept compact because a conversation stores one per reply."""
        ruled_out = [list(step.ruled_out) for step in self.steps]
        return {
            **({"ruled_out": ruled_out} if any(ruled_out) else {}),
            "format": FORMAT,
            "top": self.top,
            "steps": [_step_to_json(step) for step in self.steps],
            "costs": [[name, round(ms, 4)] for name, ms in self.costs],
            "rewinds": [list(rewind) for rewind in self.rewinds],
        }

    @classmethod
    def from_json(cls, data: Any) -> Trace:
        try:
            if data["format"] != FORMAT:
                raise FormatError(
                    f"This token record has format {data['format']!r:.20}, and this version "
                    f"reads format {FORMAT}. Update llamatab to see it."
                )
            steps = [_step_from_json(*step) for step in data["steps"]]
            if "ruled_out" in data:
                marks = zip(steps, data["ruled_out"], strict=True)
                steps = [replace(step, ruled_out=tuple(map(int, ids))) for step, ids in marks]
            return cls(
                data["top"],
                steps,
                [(str(name), _finite(ms)) for name, ms in data["costs"]],
                [(int(index), str(text)) for index, text in data["rewinds"]],
            )
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise FormatError(
                f"This token record is damaged ({error}). Generate the reply again."
            ) from error


def _step_to_json(step: Step) -> list[Any]:
    def number(logprob: float) -> float | None:
        return None if logprob == -math.inf else round(logprob, 4)

    candidates = [[c.token, c.text, number(c.before), number(c.after)] for c in step.candidates]
    entropies = [round(step.entropy_before, 3), round(step.entropy_after, 3)]
    return [step.token, step.text, candidates, *entropies]


def _step_from_json(token: Any, text: Any, candidates: Any, before: Any, after: Any) -> Step:
    def logprob(number: Any) -> float:
        return -math.inf if number is None else min(_finite(number), 0.0)

    read = (Candidate(int(t), str(s), logprob(b), logprob(a)) for t, s, b, a in candidates)
    return Step(int(token), str(text), tuple(read), _finite(before), _finite(after))


def _finite(number: Any) -> float:
    if not math.isfinite(number):
        raise ValueError(f"{number} is not a finite number")
    return float(number)
