"""Typed Python functions as tools, and the loop that lets a model call them."""

from .toolbox import Toolbox, ToolLoopError, prepare

__all__ = ["ToolLoopError", "Toolbox", "prepare"]
