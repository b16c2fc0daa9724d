"""Logit processors: the contract, a registry, the built-ins and the token trace.

Names that need NumPy are imported on first use, so a chat without processors never loads it.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..errors import UnsupportedError
from .contract import Ids, Processor, Rewind, Scores, StoppingCriterion
from .registry import defaults, register, register_factory, registered, set_defaults, unregister
from .trace import Candidate, Step, Trace

if TYPE_CHECKING:
    from .builtins.choice import MultipleChoice
    from .builtins.closing import ClosingPhrase
    from .builtins.length import MinLength, TargetLength
    from .builtins.lipogram import Lipogram
    from .builtins.ngrams import NoRepeatNGram
    from .builtins.phrases import BanPattern, BanPhrases
    from .builtins.prompt_words import FavourPrompt
    from .builtins.sigma import TopNSigma
    from .builtins.watermark import Watermark
    from .builtins.words import BanWords, BoostWords
    from .chain import Chain

_MODULES = {
    "Chain": "chain",
    "BanPattern": "builtins.phrases",
    "BanPhrases": "builtins.phrases",
    "BanWords": "builtins.words",
    "BoostWords": "builtins.words",
    "ClosingPhrase": "builtins.closing",
    "FavourPrompt": "builtins.prompt_words",
    "Lipogram": "builtins.lipogram",
    "MinLength": "builtins.length",
    "MultipleChoice": "builtins.choice",
    "NoRepeatNGram": "builtins.ngrams",
    "TargetLength": "builtins.length",
    "TopNSigma": "builtins.sigma",
    "Watermark": "builtins.watermark",
}

__all__ = [
    "BanPattern",
    "BanPhrases",
    "BanWords",
    "BoostWords",
    "Candidate",
    "Chain",
    "ClosingPhrase",
    "FavourPrompt",
    "Ids",
    "Lipogram",
    "MinLength",
    "MultipleChoice",
    "NoRepeatNGram",
    "Processor",
    "Rewind",
    "Scores",
    "Step",
    "StoppingCriterion",
    "TargetLength",
    "TopNSigma",
    "Trace",
    "Watermark",
    "defaults",
    "register",
    "register_factory",
    "registered",
    "set_defaults",
    "unregister",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not find_spec("numpy"):
        raise UnsupportedError(
            f"{name} needs NumPy, which is not loaded. In a browser, first run: "
            'from llamatab.browser import assets; await assets.require("numpy")'
        )
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
