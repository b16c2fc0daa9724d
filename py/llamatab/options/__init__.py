"""One table of options drives validation, the command-line parser, the form and the reference."""

from typing import Any

from .check import LOAD_OPTIONS, REQUEST_OPTIONS, check_load, check_request
from .load_table import LOAD_GROUPS
from .messages import check_messages
from .option import Group, Option
from .request_table import REQUEST_GROUPS
from .scope import applicable

__all__ = [
    "LOAD_GROUPS",
    "LOAD_OPTIONS",
    "REQUEST_GROUPS",
    "REQUEST_OPTIONS",
    "Group",
    "Option",
    "applicable",
    "check_load",
    "check_messages",
    "check_request",
    "parse_command_line",
]


def __getattr__(name: str) -> Any:
    # The flag tables are kept off the start-up path.
    if name == "parse_command_line":
        from .command_line import parse_command_line

        return parse_command_line
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
