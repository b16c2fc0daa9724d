// Starts the worker, and passes interrupts on to it, since a busy worker cannot listen for them.
const SIGINT = 2;
const signal = new Int32Array(new SharedArrayBuffer(4));
const worker = new Worker("worker.js", { type: "module" });
let repeating = 0;

worker.postMessage(signal);
worker.onerror = (event) => fetch("crash", { method: "POST", body: event.message });
// A job's outcome passes through here, so that its interrupt cannot reach the next job.
worker.onmessage = ({ data }) => {
  clearInterval(repeating);
  signal[0] = 0;
  fetch("outcome", { method: "POST", body: data });
};

// The host answers this request to interrupt, and takes its end to mean that the tab has died.
try {
  while ((await fetch("watch", { method: "POST" })).ok) {
    clearInterval(repeating);
    repeating = setInterval(() => {
      signal[0] = SIGINT;
      worker.postMessage("cancel");
    }, 50);
  }
} finally {
  window.close();
}
