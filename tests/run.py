"""`python build.py test`: set-up, linters, type checkers and every test.

With arguments, it runs only pytest, and passes them on.
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from llamatab.site.runtime.assemble import shared_files
from llamatab.site.runtime.checkout import ROOT
from tests.support import tools
from tests.support.models import model_path

PYTHON = [sys.executable, "-m"]
NPX = [shutil.which("npx") or "npx", "--no-install"]
CHECKS = {
    "ruff check": [*PYTHON, "ruff", "check"],
    "ruff format": [*PYTHON, "ruff", "format", "--check"],
    "mypy": [*PYTHON, "mypy"],
    "biome": [*NPX, "biome", "check", "--error-on-warnings"],
    "tsc": [*NPX, "tsc"],
}


def set_up():
    tools.add_to_path()
    steps = [tools.install_browsers, tools.install_native_tools, shared_files, model_path]
    with ThreadPoolExecutor(len(steps)) as pool:
        for step in [pool.submit(step) for step in steps]:
            step.result()


def passes(name, command):
    print(f"== {name}", flush=True)
    return subprocess.run(command).returncode == 0


def main(arguments):
    os.chdir(ROOT)
    set_up()
    checks = {} if arguments else CHECKS
    failed = [name for name, command in checks.items() if not passes(name, command)]
    tests_pass = passes("pytest", [*PYTHON, "pytest", "--durations=10", *arguments])
    if failed:
        print(f"Failed before the tests: {', '.join(failed)}")
    return 0 if tests_pass and not failed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
