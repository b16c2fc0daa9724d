"""One table of options drives validation, the command-line parser, the form and the reference."""

from .check import LOAD_OPTIONS, REQUEST_OPTIONS, check_load, check_request
from .load_table import LOAD_GROUPS
from .messages import check_messages
from .option import Group, Option
from .request_table import REQUEST_GROUPS

__all__ = [
    "LOAD_GROUPS",
    "LOAD_OPTIONS",
    "REQUEST_GROUPS",
    "REQUEST_OPTIONS",
    "Group",
    "Option",
    "check_load",
    "check_messages",
    "check_request",
]
