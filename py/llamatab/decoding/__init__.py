"""Decoding algorithms, each written on `Model.sequence` and short enough to read and copy.

Each takes a model and a prompt, which is a text, token ids or messages.
"""

from .beams import beam_search
from .best_of import best_of
from .contrast import contrastive_decoding
from .guidance import classifier_free_guidance
from .particles import sequential_monte_carlo
from .parts import Continuation, Sampler, log_softmax, select

__all__ = [
    "Continuation",
    "Sampler",
    "beam_search",
    "best_of",
    "classifier_free_guidance",
    "contrastive_decoding",
    "log_softmax",
    "select",
    "sequential_monte_carlo",
]
