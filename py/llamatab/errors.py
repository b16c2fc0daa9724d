"""Errors that a user can cause. Each message gives the value, the limit and the remedy."""


class LlamatabError(Exception):
    """The base of every error that llamatab raises on purpose."""


class OptionError(LlamatabError, ValueError):
    """An argument is unknown, of the wrong type or out of range."""


class UnsupportedError(LlamatabError):
    """This engine, model or browser cannot do what was asked."""


class ModelError(LlamatabError):
    """A model is missing, damaged, too large or not a model."""


class StorageError(LlamatabError):
    """A download or a write to the browser's storage failed."""


class FormatError(LlamatabError):
    """An imported file or a stored record cannot be read."""


class ContextOverflowError(LlamatabError):
    """The prompt does not fit the model's context window."""


class ProcessorError(LlamatabError):
    """A logit processor raised, or returned something unusable."""

    def __init__(self, *args: object, processor: object = None) -> None:
        super().__init__(*args)
        self.processor = processor
        """The callable at fault, where that is known."""


class EngineError(LlamatabError):
    """The engine refused a request or stopped working."""


class ShapeError(LlamatabError):
    """No valid reply was found. `keyword` names the rule that the last try, `text`, breaks."""

    def __init__(self, message: str, keyword: str = "", text: str = "") -> None:
        super().__init__(message)
        self.keyword = keyword
        self.text = text
