// Your own Pyodide worker: installs llamatab, then runs each script that the page sends.
import { loadPyodide } from "../runtime/pyodide/pyodide.mjs";

const print = (line) => postMessage({ line });

const ready = loadPyodide({ packages: ["micropip"] }).then(async (pyodide) => {
  const wheel = new URL("../runtime/python/llamatab-0.1.0-py3-none-any.whl", import.meta.url);
  await pyodide.pyimport("micropip").install(wheel.href);
  pyodide.setStdout({ batched: print });
  return pyodide;
});

self.onmessage = async ({ data: source }) => {
  await ready.then((pyodide) => pyodide.runPythonAsync(source)).catch((e) => print(String(e)));
  postMessage({ done: true });
};
