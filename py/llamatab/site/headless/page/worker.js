// Runs the host's jobs, one after another. `llamatab.browser.jobs` does the work.

/**
 * Waits for the host's answer, so that output keeps its order and `input()` can block.
 * @param {string} verb
 * @param {Uint8Array} [body]
 */
function ask(verb, body) {
  const request = new XMLHttpRequest();
  request.open("POST", verb, false);
  request.responseType = "arraybuffer";
  request.send(body?.slice());
  return new Uint8Array(request.response);
}

/** @param {Int32Array} signal */
async function serve(signal) {
  const { bootPython } = await import(new URL("/boot.js", location.href).href);
  /** @type {import("pyodide").PyodideAPI} */
  const pyodide = await bootPython();
  /** @param {string} verb */
  const writer = (verb) => ({
    /** @param {Uint8Array} bytes */
    write(bytes) {
      ask(verb, bytes);
      return bytes.length;
    },
  });
  pyodide.setStdout(writer("stdout"));
  pyodide.setStderr(writer("stderr"));
  pyodide.setStdin({
    read(buffer) {
      const bytes = ask(`stdin?${buffer.length}`);
      buffer.set(bytes);
      return bytes.length;
    },
  });
  const worker = pyodide.pyimport("llamatab.browser.jobs").Worker(ask);
  pyodide.setInterruptBuffer(signal);
  self.onmessage = () => worker.cancel();
  for (;;) {
    const job = await (await fetch("job", { method: "POST" })).text();
    postMessage(await worker.run(job));
  }
}

self.onmessage = ({ data }) => {
  self.onmessage = null;
  serve(data).catch((error) => fetch("crash", { method: "POST", body: String(error) }));
};
