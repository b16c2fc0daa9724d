"""Halves the time of our imports. It changes the interpreter, so only a site's own uses it."""

import dataclasses
import functools
import marshal
import zipimport
from importlib import import_module
from typing import Any

METHODS = "dataclass-methods.marshal"
"""The file in the archive that holds what `record` gives."""


def install(archive: str) -> None:
    # zipimport unpacks each module twice in a row, the first time only to learn its file's name.
    unpack = vars(zipimport)["_get_module_code"]
    vars(zipimport)["_get_module_code"] = functools.lru_cache(1)(unpack)

    # Each dataclass writes its methods as text, and compiling that takes most of an import.
    compiled = marshal.loads(zipimport.zipimporter(archive).get_data(METHODS))

    def run(source: str, *scopes: Any) -> None:
        exec(marshal.loads(compiled[source]) if source in compiled else source, *scopes)

    vars(dataclasses)["exec"] = run


def record(*modules: str) -> bytes:
    """The bytecode of the dataclasses' methods in these modules and their imports, by its text."""
    compiled = {}

    def run(source: str, *scopes: Any) -> None:
        code = compile(source, "<string>", "exec", dont_inherit=True)
        compiled[source] = marshal.dumps(code)
        exec(code, *scopes)

    vars(dataclasses)["exec"] = run
    for module in modules:
        import_module(module)
    return marshal.dumps(compiled)
