"""Runs Python in the harness and prints the last expression.

python -m tests.support.snippet FILE.py   (or - for standard input)
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from llamatab.site.testing import launch_options
from tests.support.browser import Harness, PythonError
from tests.support.hosting import Host, make_site


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="+", help="run in turn, in one interpreter")
    parser.add_argument("--share", type=Path, action="append", default=[], help="URLs in `shared`")
    parser.add_argument("--timeout", type=float, default=60)
    options = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        host = Host(make_site(Path(scratch, "site")))
        profile = Path(scratch, "profile")
        context = playwright.chromium.launch_persistent_context(profile, **launch_options())
        harness = Harness(context.pages[0], host)
        harness.run(f"shared = {[host.share(path) for path in options.share]!r}")
        for script in options.scripts:
            source = sys.stdin.read() if script == "-" else Path(script).read_text("utf-8")
            try:
                print(json.dumps(harness.run(source, options.timeout), ensure_ascii=False))
            except (PythonError, TimeoutError) as error:
                print(error)
                failed = True
        context.close()
    return failed


if __name__ == "__main__":
    sys.exit(main())
