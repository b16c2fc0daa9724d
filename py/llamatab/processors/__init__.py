"""Logit processors: the contract, a registry, the built-ins and the token trace.

Names that need NumPy are imported on first use, so a chat without processors never loads it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .contract import Ids, Processor, Rewind, Scores, StoppingCriterion
from .registry import defaults, register, register_factory, registered, set_defaults, unregister
from .trace import Candidate, Step, Trace

if TYPE_CHECKING:
    from .chain import Chain

_MODULES = {
    "Chain": "chain",
}

__all__ = [
    "Candidate",
    "Chain",
    "Ids",
    "Processor",
    "Rewind",
    "Scores",
    "Step",
    "StoppingCriterion",
    "Trace",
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
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
