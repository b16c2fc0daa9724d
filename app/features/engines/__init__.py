"""What the device supports, and the engines besides llama.cpp: web-llm and a server."""

from ...core.feature import Feature, Place, Section


class Engines(Feature):
    places = (Place("device", "Device and engines", "cpu", f"{__name__}.screen", "screen"),)
    sections = (Section("models", f"{__name__}.mlc"),)


FEATURE = Engines()
