// Most of a load's read goes into the system's first handling of each page of new memory. Idle
// threads do that ahead of it, while the engine's own is still reading the vocabulary.

import { address } from "./heap.js";
import { isThread, threads } from "./threads.js";

const MOST_HELPERS = 3;

/** It goes backwards, towards the read, and changes no byte.
 * @param {{memory: WebAssembly.Memory, at: number, size: number}} pages */
function touchPages({ memory, at, size }) {
  const PAGE = 4096;
  try {
    const bytes = new Uint8Array(memory.buffer, at, size);
    // Other atomic operations read first, which makes the system handle the page twice.
    for (let i = size - 1; i >= 0; i -= PAGE) Atomics.compareExchange(bytes, i, 0, 0);
  } catch {} // A browser may refuse so large a view. The load is then only slower.
}

if (isThread) self.addEventListener("message", ({ data }) => data.pages && touchPages(data.pages));

/** Readies the memory that the engine's next large allocations will get.
 * @param {import("../hooks.js").Engine} engine @param {number} bytes */
export function preparePages({ plugin: { stock, memory }, heap }, bytes) {
  const { spareCores } = /** @type {any} */ (self).llamatabConfig;
  // Emscripten hands out its threads from the other end.
  const helpers = threads.slice(0, Math.min(spareCores, MOST_HELPERS));
  const start = helpers.length && address(stock.malloc(heap.word(bytes)));
  if (!start) return;
  heap.free(start);
  const size = Math.floor(bytes / helpers.length);
  for (const [index, helper] of helpers.entries()) {
    helper.postMessage({ pages: { memory, at: start + index * size, size } });
  }
}
