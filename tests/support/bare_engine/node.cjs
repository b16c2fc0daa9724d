// Makes Node.js look enough like a browser's worker for worker.js and the engine's threads.
// Messages and answers are lines of JSON on standard input and output.

const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { pathToFileURL } = require("node:url");
const { runInThisContext } = require("node:vm");

globalThis.self = globalThis;

if (require("node:worker_threads").isMainThread) {
  Object.assign(globalThis, {
    require,
    __dirname,
    location: pathToFileURL(__filename),
    importScripts: (path) => runInThisContext(readFileSync(path, "utf8")),
    postMessage: (answer) => console.log(JSON.stringify(answer)),
  });
  createInterface(process.stdin).on("line", (line) => self.onmessage({ data: JSON.parse(line) }));
}
