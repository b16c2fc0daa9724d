"""`python build.py test`: set-up, linters, type checkers and every test.

--quick   linters, type checkers and the tests that need no browser
--large   only the tests marked `large`, which are too heavy for CI

With other arguments, it runs only pytest, and passes them on.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

from tests.support import tools
from tests.support.models import model_path
from toolchain.assemble import shared_files
from toolchain.checkout import ROOT

PYTHON = [sys.executable, "-m"]
NPX = [shutil.which("npx") or "npx", "--no-install"]
CHECKS = {
    "ruff check": [*PYTHON, "ruff", "check"],
    "ruff format": [*PYTHON, "ruff", "format", "--check"],
    "mypy": [*PYTHON, "mypy"],
    "layers": [shutil.which("lint-imports", path=sysconfig.get_path("scripts")), "--no-cache"],
    "biome": [*NPX, "biome", "check", "--error-on-warnings"],
    "tsc": [*NPX, "tsc"],
}


def set_up(*, browsers):
    tools.add_to_path()
    steps = [tools.install_native_tools, shared_files, model_path]
    steps += [tools.install_browsers] if browsers else []
    with ThreadPoolExecutor(len(steps)) as pool:
        for step in [pool.submit(step) for step in steps]:
            step.result()


def check(command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def main(arguments):
    os.chdir(ROOT)
    if "--help" in arguments or "-h" in arguments:
        print(__doc__)
        return 0
    quick, large = "--quick" in arguments, "--large" in arguments
    if quick and large:
        sys.exit("--quick leaves out the large tests. Give one of the two.")
    arguments = [argument for argument in arguments if argument not in ("--quick", "--large")]
    checks = {} if arguments or large else CHECKS
    if quick:
        arguments = ["-o", "testpaths=tests/unit", *arguments]
    if large:
        arguments = ["-m", "large", *arguments]
    set_up(browsers=not quick)
    # The unit tests come first, and leave a core free for these.
    with ThreadPoolExecutor(1) as pool:
        checked = pool.map(check, checks.values())
        tests = subprocess.run([*PYTHON, "pytest", "--durations=10", *arguments])
    results = dict(zip(checks, checked, strict=True))
    for name, result in results.items():
        print(f"== {name}\n{result.stdout}", end="")
    failed = [name for name, result in (results | {"pytest": tests}).items() if result.returncode]
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
