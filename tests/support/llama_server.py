"""A real llama-server on loopback."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@contextlib.contextmanager
def llama_server(model: Path | None, *flags: str):
    """Yields the running process, with its address as `url`. Without a model it is a router."""
    program = shutil.which("llama-server")
    assert program, "llama-server is not on PATH. `python build.py test` installs it."
    command = [program, *(["-m", model] if model else []), "--host", "127.0.0.1", "--port", "0"]
    # It fails a reply that stops inside a character, and seeded weights draw such bytes by chance.
    command += ["--no-webui", "--temp", "0", "--seed", "1"]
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
            if model:
                process.kill()
            else:
                process.terminate()  # so that it ends the servers that it started
            process.wait()


@contextlib.contextmanager
def relay(url: str, *, cors: bool):
    """Yields the address of a proxy for `url` that hides which kind of server it is."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream = HTTPConnection(url.removeprefix("http://"))
            with contextlib.closing(upstream):
                upstream.request(self.command, self.path, body, dict(self.headers))
                answer = upstream.getresponse()
                self.send_response(answer.status)
                for name, value in answer.getheaders():
                    if cors and name.startswith("Access-Control"):
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read().replace(b'"llamacpp"', b'"someone"'))

        do_POST = do_OPTIONS = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
