"""What the machine can do outside a browser."""

import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

LLAMA_BENCH = shutil.which("llama-bench")


def native_speeds(model: Path, threads: int, prompt: int, reply: int, rounds: int) -> list[list]:
    """llama.cpp's samples of prefill and of decode, in tokens a second."""
    options = {"-m": model, "-t": threads, "-p": prompt, "-n": reply, "-r": rounds, "-ngl": 0}
    arguments = [str(part) for option in options.items() for part in option]
    output = subprocess.run(
        [LLAMA_BENCH, *arguments, "-o", "json"], capture_output=True, check=True
    )
    return [test["samples_ts"] for test in json.loads(output.stdout)]


def reads_per_second(model: Path, threads: int) -> float:
    """How often the threads can read the model from memory. Decode reads it once a token."""
    parts = np.array_split(np.ones(model.stat().st_size // 8, np.uint64), threads)
    passes = 20
    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        list(pool.map(lambda part: [part.max() for _ in range(passes)], parts))
        return passes / (time.perf_counter() - start)
