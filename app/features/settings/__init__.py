"""The Settings panel: the option table as a form, presets, and pasted command lines."""

from ...core.feature import Feature, Place


class Settings(Feature):
    places = (Place("settings", "Settings", "settings", f"{__name__}.panel", "panel"),)


FEATURE = Settings()
