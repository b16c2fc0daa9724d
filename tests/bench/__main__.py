"""Runs the benchmarks: python -m tests.bench [--quick] [topic...]

A topic is a file bench_<topic>.py with a generator `run(bench)` that yields `Row`s.
"""

import argparse
import importlib
import os
import platform
import re
from pathlib import Path

from tests.bench.rows import HEADER
from tests.bench.session import open_bench
from tests.support import tools

TOPICS = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return named[1] if named else platform.processor() or platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(prog="build.py bench", description="Ratios from one run.")
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; all by default")
    parser.add_argument("--quick", action="store_true", help="one round of less work, for tuning")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        parser.error(f"there is no topic {unknown.pop()}; choose from {', '.join(TOPICS)}")

    tools.add_to_path()
    tools.install_browsers()
    missed = []
    with open_bench(quick=arguments.quick) as bench:
        print(f"{processor_name()}, {os.cpu_count()} cores, {bench.browser_name()}.")
        print(f"Medians (lowest to highest) of {bench.rounds} or more alternating rounds.")
        for topic in arguments.topics or TOPICS:
            module = importlib.import_module(f"tests.bench.bench_{topic}")
            print(f"\n## {topic}\n\n{HEADER}", flush=True)
            for row in module.run(bench):
                print(row, flush=True)
                if not row.met:
                    missed.append(row.work)
            bench.close_browsers()
    print(f"\nTargets missed: {'; '.join(missed) or 'none'}.")
    if arguments.quick:
        print("This was a quick run, with less work than the targets name.")


main()
