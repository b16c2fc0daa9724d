"""What the device supports, and the engines besides llama.cpp: web-llm and a server."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core.feature import Feature, Place, Section

if TYPE_CHECKING:
    from llamatab import Model

    from ...core.session import Session


class Engines(Feature):
    places = (Place("device", "Device and engines", "cpu", f"{__name__}.screen", "screen"),)
    sections = (Section("models", f"{__name__}.mlc"),)

    def after_load(self, session: Session, model: Model) -> None:
        from . import offer

        session.page.spawn(offer.consider(session, model))


FEATURE = Engines()
