"""The manual's code blocks, for tests that run them as they stand."""

import re

from llamatab.site.models.sources import STARTER
from tests.support.browser import MODEL
from toolchain.checkout import ROOT


def code_block(page, heading):
    """The first Python or HTML block under that heading, with the test model for the starter."""
    section = (ROOT / "docs" / page).read_text("utf-8").partition(f"\n## {heading}\n")[2]
    block = re.search(r"^```(?:python|html).*?\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
    return block[1].replace(STARTER, MODEL)
