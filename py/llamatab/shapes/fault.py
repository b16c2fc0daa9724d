"""How a text breaks its shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import ShapeError


@dataclass(frozen=True)
class Fault:
    text: str
    keyword: str
    message: str
    blame: Sequence[int] = ()
    """The places in the text where it is best changed, best first."""

    def as_messages(self) -> list[dict[str, str]]:
        """The text as the model's turn, and a request to correct it."""
        correction = f"That is not valid: {self.message}. Write only the corrected text."
        return [
            {"role": "assistant", "content": self.text or "(nothing)"},
            {"role": "user", "content": correction},
        ]

    def error(self) -> ShapeError:
        return ShapeError(
            f'The reply breaks "{self.keyword}": {self.message}. Describe the shape in the '
            f"prompt, or loosen it. The text was {self.text!r:.300}.",
            self.keyword,
            self.text,
        )
