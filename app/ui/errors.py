"""An error in words for someone who uses the app and does not program it."""

import re

from llamatab.errors import LlamatabError, ProcessorError


def explain(error: BaseException) -> str:
    """An error that is not ours by design goes to the browser's console, with its traceback."""
    if isinstance(error, ProcessorError):
        return str(error)  # It quotes the user's own Python.
    if isinstance(error, LlamatabError):
        return with_labels(str(error))
    import traceback

    traceback.print_exception(error)
    return (
        "Something went wrong in the app. Try again, or reload the page. "
        "The browser's console has the details."
    )


def with_labels(text: str) -> str:
    """The library calls an option by its keyword, and the app's forms by its label."""
    if "_" not in text:
        return text
    from llamatab.options import LOAD_OPTIONS, REQUEST_OPTIONS

    labels = {name: f"“{row.label}”" for name, row in (LOAD_OPTIONS | REQUEST_OPTIONS).items()}

    def relabel(word: re.Match[str]) -> str:
        label = labels.get(word[1])
        return word[0] if label is None else label + (" set to " if word[2] else "")

    return re.sub(r"(?<![\w/'\"-])(\w+_\w+)(=?)", relabel, text)
