"""A real llama-server on loopback."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path


@contextlib.contextmanager
def llama_server(model: Path, *flags: str):
    """Yields the running process, with its address as `url`."""
    program = shutil.which("llama-server")
    assert program, "llama-server is not on PATH. `python build.py test` installs it."
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", "0", "--no-webui"]
    command += ["--threads", "1", "--parallel", "1", "--ctx-size", "1024", *flags]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with log.open("w") as out:
            # Its BLAS threads would spin beside the browser's.
            environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            process = subprocess.Popen(command, stdout=out, stderr=out, env=environment)
        try:
            deadline = time.monotonic() + 60
            while not (found := re.search(r"listening on (http://\S+)", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            process.url = found[1]
            yield process
        finally:
            process.kill()
            process.wait()
