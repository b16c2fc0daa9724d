// Hosts the app's Python interpreter. All decisions are made in app/main.py.
import { bootPython } from "./boot.js";
import { borrowFor } from "./engine/borrowed-core.js";

// About what the page needs to apply a change, lay it out and paint it.
const FRAME_MS = 12;
const LONGEST_HEAD_START_MS = 1000;

/**
 * @param {string} commands
 * @param {any} data text, a Blob, or a borrowed proxy of Python bytes
 */
function post(commands, data) {
  borrowFor(FRAME_MS);
  postMessage({ commands, data: data?.toJs ? data.toJs() : data });
}

// Imported here, so that Pyodide is fetched and compiled meanwhile.
const headStart = new Promise((resolve) => {
  import("./engine/head-start.js").then(({ startEarly }) => startEarly()).then(resolve, resolve);
  setTimeout(resolve, LONGEST_HEAD_START_MS);
});

const started = (async () => {
  const pyodide = await bootPython(headStart);
  const collector = pyodide.pyimport("gc");
  collector.disable(); // Importing makes many objects and little garbage.
  const main = pyodide.pyimport("app.main");
  // The worker's name carries the route, so that the first draw is already the right one.
  const { tab, route } = JSON.parse(self.name);
  const app = await main.start(post, tab, route, navigator.hardwareConcurrency);
  collector.enable();
  if ("SharedArrayBuffer" in self) {
    const interrupt = new Int32Array(new SharedArrayBuffer(4));
    pyodide.setInterruptBuffer(interrupt);
    postMessage({ interrupt });
  }
  postMessage({ ready: true });
  return { app };
})();

started.catch((error) => postMessage({ failure: String(error?.message ?? error) }));

self.onmessage = async ({ data }) => {
  if (data.ping) return postMessage({ pong: true });
  const { app } = await started;
  if (data.event) return app.receive(data.event, data.files);
  postMessage({ id: data.id, outcome: await app.run_python(data.source) });
};
