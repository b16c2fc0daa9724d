"""The Settings panel: the option table as a form, presets, and pasted command lines."""
