"""Runs the Python blocks of the manual on the real engine.

A page's blocks run in order and share their names. `llamatab`, `model` and `messages` are given.
A block fenced as `python notest` needs what a test lacks, and only has to parse.
"""

import ast
import re
import textwrap

import pytest

from llamatab.site.models.sources import STARTER
from tests.support.browser import MODEL, shared_model
from toolchain.checkout import ROOT

TEXT_TOKENS, STRUCTURED_TOKENS = 8, 64
_BLOCK = re.compile(r"^( *)```python( notest)?\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
PAGES = {
    path.relative_to(ROOT).as_posix(): blocks
    for path in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
    if (blocks := _BLOCK.findall(path.read_text("utf-8")))
}


async def run_blocks(page, blocks):
    from pyodide.code import eval_code_async

    import llamatab
    from llamatab.browser.assets import require

    await require("numpy")
    shared = await shared_model()
    question = {"role": "user", "content": "What is the capital of France?"}
    scope = {"llamatab": llamatab, "model": shared, "messages": [question]}
    methods = {
        name: getattr(llamatab.Model, name)
        for name in ("create_chat_completion", "create_completion")
    }
    try:
        for name, method in methods.items():
            setattr(llamatab.Model, name, brief(method))
        for number, block in enumerate(blocks, 1):
            await eval_code_async(block, scope, filename=f"{page}, block {number}")
    finally:
        for name, method in methods.items():
            setattr(llamatab.Model, name, method)
        for value in scope.values():
            if isinstance(value, llamatab.Model) and value is not shared:
                await value.close()


def brief(method):
    """Makes replies short and repeatable. A structured one gets room to end, to be parsed."""

    def shortened(self, *arguments, **options):
        structured = {"response_format", "grammar", "json_schema", "tools"} & options.keys()
        limit = STRUCTURED_TOKENS if structured else TEXT_TOKENS
        options["max_tokens"] = min(options.get("max_tokens") or limit, limit)
        return method(self, *arguments, **{"seed": 1} | options)

    return shortened


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(harness, page):
    runnable = []
    for _, untested, text in PAGES[page]:
        source = textwrap.dedent(text).replace(STARTER, MODEL)
        compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        runnable += [] if untested else [source]
    if runnable:
        harness.call(run_blocks, 120, page=page, blocks=runnable)
