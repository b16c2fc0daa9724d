"""Running code that a user typed, with Pyodide's evaluator."""

import linecache
from typing import Any

from pyodide.code import eval_code_async


async def evaluate(source: str, scope: dict[str, Any], filename: str) -> object:
    """Run `source`, top-level `await` allowed, and return the value of its last expression."""
    # Pyodide does this only for names without angle brackets, and a traceback needs the lines.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    return await eval_code_async(source, scope, filename=filename, quiet_trailing_semicolon=False)
