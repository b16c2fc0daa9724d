// The part of llamatab that runs inside wllama's worker. It adds what wllama lacks, and answers
// the commands that bridge.js sends. A site has this file as a bundle: see toolchain/hooks.mjs.

import "../gpu/nudge.js";
import { addGpu } from "../gpu/device.js";
import { addDrafts } from "./hooks/drafts.js";
import { addFiles } from "./hooks/files.js";
import { Heap, mendPointers } from "./hooks/heap.js";
import { addLanes } from "./hooks/lanes.js";
import { addSampling } from "./hooks/sampling.js";
import { Server } from "./hooks/server.js";
import { addState } from "./hooks/state.js";
import { addText } from "./hooks/text.js";
import { isThread } from "./hooks/threads.js";

/**
 * @typedef {object} Config What bridge.js is told about the model that is to be loaded.
 * @property {boolean} suspend Whether the sampling hook waits through JSPI.
 * @property {"model" | "ngram" | ""} draft Where drafts come from.
 * @property {boolean} kernels Whether our own stand in for llama.cpp's.
 * @property {boolean} mapped Whether the weights are used where they lie in a copy of their file.
 * @property {boolean} embeddings
 * @property {number} slots How many requests the server can hold.
 * @property {number} lanes How many sequences the context is made for.
 *
 * @typedef {object} Engine What each part is given.
 * @property {any} plugin See wasm/plugin.js.
 * @property {Config} config
 * @property {Heap} heap
 * @property {Server} server
 * @property {((event: string, value?: unknown) => void) & {count: number}} post Tells the bridge.
 *
 * @typedef {Record<string, (argument: any) => unknown>} Commands
 */

const scope = /** @type {any} */ (self);

const wllamaHandler = scope.onmessage;
// The steps of a load arrive before the engine is ready for them.
/** @type {MessageEvent[]} */
const earlyMessages = [];
if (!isThread) scope.onmessage = earlyMessages.push.bind(earlyMessages);

scope.llamatabEngineReady = (/** @type {any} */ plugin) => {
  /** @param {string} event @param {unknown} [value] */
  const post = (event, value) => {
    const moved = ArrayBuffer.isView(value) ? [value.buffer] : [];
    scope.postMessage({ llamatab: event, value, number: ++post.count }, moved);
  };
  post.count = 0;
  mendPointers();
  const heap = new Heap(plugin);
  const parts = [addFiles, addText, addSampling, addDrafts, addState, addLanes];
  /** @type {Server} */
  let server;
  /** @type {Commands} */
  const commands = {
    kernels: () => plugin.report(),
    heapBytes: () => heap.size,
    /** Adds all the other commands. @param {Config} config */
    configure(config) {
      server = new Server(plugin, heap, config.slots, post);
      const engine = { plugin, config, heap, server, post };
      Object.assign(commands, server.commands(), ...parts.map((add) => add(engine)));
      addGpu(engine);
    },
  };

  /** @param {MessageEvent} message */
  async function handle(message) {
    const { llamatab: command, value, verb, args } = message.data ?? {};
    if (verb === "wllama.action" && args[0] === "get_result") {
      return server.step(() => wllamaHandler(message));
    }
    if (!command) return wllamaHandler(message);
    try {
      post("answer", await commands[command](value));
    } catch (error) {
      post("failure", String(error));
    }
  }
  // The engine may suspend in the middle of a message, and must not be entered until it is back.
  let queue = Promise.resolve();
  scope.onmessage = (/** @type {MessageEvent} */ message) => {
    if (message.data?.llamatab === "scores") commands.scores(message.data.value);
    else queue = queue.then(() => handle(message));
  };
  earlyMessages.splice(0).forEach(scope.onmessage);

  if (scope.llamatabConfig.keepsCode) post("code", plugin.modules);
  // The lock is freed when this worker ends, however it ends: that is how its owner finds out.
  navigator.locks?.request(scope.llamatabConfig.lifeline, () => new Promise(() => post("alive")));
};
