// Offers the app's `runPython` on a page that has no app.
const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });

window.llamatab = {
  runPython: (source) =>
    new Promise((resolve, reject) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = ({ data }) =>
        "error" in data ? reject(new Error(data.error)) : resolve(JSON.parse(data.json));
      worker.postMessage(source, [port2]);
    }),
};
