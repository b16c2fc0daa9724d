"""The engine without a model, which computes single ggml operations for the kernels' tests.

It runs in Chromium. If KERNEL_HOST is set, it runs in that command instead: a Node.js of version
26 or later, which may stand behind an emulator.
"""

import base64
import contextlib
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from tests.support.hosting import Host
from toolchain.assemble import shared_files
from toolchain.checkout import NODE_MODULES
from wasm.prepare import prepare

# Each is a folder. "strict" is the main build with ARM's meaning of the byte dot product, and a
# trap on any other operand that x86 and ARM would treat differently. The "standard" builds are what
# a browser without relaxed SIMD runs.
BUILDS = ("main", "compat", "strict", "main-standard", "compat-standard")


class BareEngine:
    def __init__(self, send, build, *, config=None):
        """`send` takes a message for bare_engine/worker.js as JSON, and gives the answer."""
        self._send = send
        self.report = self._ask("start", {"folder": f"{build}/", "config": config})

    def _ask(self, *message):
        return self._send(json.dumps(message))

    def compute(
        self, operation, tensors, numbers, shape, threads=3, prefer_16_bit=False, ours=True
    ):
        """Calls one of the engine's constructors, and computes the tensor that it makes."""
        request = {"operation": operation, "tensors": tensors, "numbers": numbers}
        request |= {"count": int(np.prod(shape)), "threads": threads, "prefer16Bit": prefer_16_bit}
        answer = self._ask("compute", request)
        assert answer["ours"] == ours
        self.left_repacked = answer["repacked"]
        return np.frombuffer(base64.b64decode(answer["data"]), np.float32).reshape(shape)

    def read(self, described):
        return base64.b64decode(self._ask("read", described))

    def multiply(self, kind, weights, columns, *, repacked=False, **options):
        """weights[..., rows, stored depth] and columns[..., n, depth] give [..., n, rows]."""
        tensors = [tensor(weights, kind, columns.shape[-1], isWeights=repacked), tensor(columns)]
        shape = (*columns.shape[:-1], weights.shape[-2])
        return self.compute("ggml_mul_mat", tensors, [], shape, **options)

    def multiply_experts(self, kind, experts, columns, choices, *, repacked=False):
        stack = tensor(experts, kind, columns.shape[-1], isWeights=repacked)
        tensors = [stack, tensor(columns), tensor(choices)]
        return self.compute("ggml_mul_mat_id", tensors, [], (*choices.shape, experts.shape[1]))


def tensor(array, kind=None, depth=None, **more):
    """Keeps the array's order in memory, so a transposed view arrives as a permuted tensor."""
    kind = {"e": Type.F16, "f": Type.F32, "i": Type.I32}[array.dtype.char] if kind is None else kind
    described = {
        "type": int(kind),
        "shape": [depth or array.shape[-1], *array.shape[-2::-1], 1, 1, 1][:4],
        "data": base64.b64encode(array.ravel("K").tobytes()).decode(),
        **more,
    }
    if not array.flags.c_contiguous:
        described["strides"] = array.strides[::-1]
    return described


def copy_with_kernels_changed(engine, out, change):
    """A copy of an engine's folder, with `change` applied to the bytes of each variant."""
    shutil.copytree(engine, out)
    for file in out.glob("kernels-*.wasm"):
        file.write_bytes(change(file.read_bytes()))
    return out


def deny_relaxed_simd(module):
    """As a browser without relaxed SIMD sees the kernels: `dot_quads` is no instruction."""
    return module.replace(b"\xfd\x93\x02", b"\xfd\xff\x7f")


@pytest.fixture(scope="session")
def bare_site(tmp_path_factory):
    """A folder with each of the builds."""
    folder = tmp_path_factory.mktemp("kernels")
    shutil.copytree(Path(__file__).with_name("bare_engine"), folder, dirs_exist_ok=True)
    files = shared_files()
    for build, name in (("main", "wllama"), ("compat", "wllama-compat")):
        engine = shutil.copytree(files[f"runtime/{name}/plugin.js"].parent, folder / build)
        copy_with_kernels_changed(engine, folder / f"{build}-standard", deny_relaxed_simd)
    package = NODE_MODULES / "@wllama/wllama"
    prepare(
        package, folder / "strict", compat=False, variants=["relaxed"], defines=["STRICT_OPERANDS"]
    )
    return folder


@contextlib.contextmanager
def _in_chromium(chromium, folder):
    host = Host(folder)
    try:
        with chromium.new_page() as page:
            page.goto(host.url)
            yield lambda message: page.evaluate("(text) => ask(...JSON.parse(text))", message)
    finally:
        host.stop()


@contextlib.contextmanager
def _in_node(command, folder):
    def send(message):
        print(message, file=node.stdin, flush=True)
        answer = json.loads(node.stdout.readline())
        assert "error" not in answer, answer["error"]
        return answer["value"]

    line = [*shlex.split(command), "--require", "./node.cjs", "worker.js"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(line, cwd=folder, text=True, **pipes) as node:
        try:
            yield send
        finally:
            node.kill()


@pytest.fixture(scope="session")
def start_bare_engine(request, bare_site):
    """`with start_bare_engine(build, config=...) as engine` gives a `BareEngine`."""

    @contextlib.contextmanager
    def start(build, **options):
        if command := os.environ.get("KERNEL_HOST"):
            host = _in_node(command, bare_site)
        else:
            host = _in_chromium(request.getfixturevalue("chromium"), bare_site)
        with host as send:
            yield BareEngine(send, build, **options)

    return start


@pytest.fixture(scope="module", params=BUILDS)
def bare_engine(request, start_bare_engine):
    with start_bare_engine(request.param) as engine:
        assert engine.report["active"], engine.report["reason"]
        assert engine.report["simd"] == ("standard" if "standard" in request.param else "relaxed")
        yield engine
