"""The app's features, one folder each. To remove one, delete its folder and its line here."""

from importlib import import_module

from ..core.feature import Feature

NAMES = (
    "models",
    "engines",
    "data",
    "documents",
    "lab",
    "tools",
    "settings",
)


def load() -> list[Feature]:
    return [import_module(f"{__name__}.{name}").FEATURE for name in NAMES]
