"""Runs Python in a headless tab, for `llamatab run` and the pytest plug-in."""
