"""Scripts that go ahead of an engine's own code in its worker, to watch or upset its GPU.

They work in any browser, on llamatab's engine and on unmodified wllama alike.
"""

import contextlib

_COMMON = """
const wrap = (type, name, change) => {
  const real = type.prototype[name];
  type.prototype[name] = function (...args) { return change(real.bind(this), ...args); };
};
const answer = (channelName, handle) => {
  const channel = new BroadcastChannel(channelName);
  channel.onmessage = ({ data: { id, question } }) =>
    channel.postMessage({ id, answer: JSON.stringify(handle(question) ?? null) });
};
"""

# Firefox needs empty submits to notice finished work, and those are not counted.
COUNTER = """
const counts = { submits: 0, waits: 0, reads: 0, bytes: 0, writes: 0, bindGroups: 0 };
const count = (type, name, note) => wrap(type, name, (real, ...args) => {
  note(...args);
  return real(...args);
});
count(GPUQueue, "submit", (lists) => { counts.submits += lists.length && 1; });
count(GPUQueue, "onSubmittedWorkDone", () => counts.waits++);
count(GPUQueue, "writeBuffer", () => counts.writes++);
count(GPUDevice, "createBindGroup", () => counts.bindGroups++);
count(GPUBuffer, "mapAsync", (mode, at, size) => {
  counts.waits++;
  counts.reads++;
  counts.bytes += size;
});
answer(NAME, () => counts);
"""

# Asked for "nan" or "lost", it misbehaves from then on. Buffers over `memory` bytes fail, and with
# `nonsense` every result is shifted along, so that it looks plausible and is wrong.
FAULTS = """
let poisoned = false;
const devices = [];
answer(NAME, (fault) => {
  if (fault === "nan") poisoned = true;
  if (fault === "lost") for (const device of devices) device.destroy();
});
wrap(GPUAdapter, "requestDevice", async (real, wanted) => {
  devices.push(await real(wanted));
  return devices.at(-1);
});
wrap(GPUBuffer, "getMappedRange", (real, ...range) => {
  const bytes = real(...range);
  if (poisoned) new Float32Array(bytes).fill(NaN);
  if (SETTINGS.nonsense) new Float32Array(bytes).copyWithin(0, 1);
  return bytes;
});
wrap(GPUDevice, "createBuffer", (real, wanted) =>
  real(wanted.size > SETTINGS.memory ? { ...wanted, size: 2 ** 40 } : wanted));
"""

# wllama starts its worker from a Blob of source text. Resolves to what puts things back.
INJECT = """(code) => {
  const real = URL.createObjectURL;
  URL.createObjectURL = (blob) => real(
    blob.type === "text/javascript" ? new Blob([code, blob], { type: blob.type }) : blob);
  return (self.stopInjecting = () => { URL.createObjectURL = real; });
}"""

# Those who ask at the same time hear each other's questions and answers too, hence the id.
ASK = """([name, question]) => new Promise((resolve) => {
  const channel = new BroadcastChannel(name);
  const id = crypto.randomUUID();
  channel.onmessage = ({ data }) => {
    if (data.id !== id) return;
    channel.close();
    resolve(data.answer);
  };
  channel.postMessage({ id, question });
})"""


def script(probe, name, **settings):
    """The probe as text. It answers `ASK` under `name`."""
    import json

    given = f"const NAME = {json.dumps(name)}, SETTINGS = {json.dumps(settings)};"
    return f"if (self.name !== 'em-pthread') {{{given}{_COMMON}{probe}}}\n"


@contextlib.contextmanager
def injecting(code):
    """In a tab: while this holds, new engines and their threads run this code first."""
    from pyodide.code import run_js

    restore = run_js(INJECT)(code)
    try:
        yield
    finally:
        restore()


def probing(probe, name="probe", **settings):
    """In a tab: while this holds, new engines start with the probe."""
    return injecting(script(probe, name, **settings))


async def ask(question=None, name="probe"):
    """In a tab: the probe's answer."""
    import json

    from pyodide.code import run_js
    from pyodide.ffi import to_js

    return json.loads(await run_js(ASK)(to_js([name, question])))
