// Most of a load's read goes into the system's first handling of each page of new memory. Spare
// cores do that ahead of it, while the engine's own thread is still reading the vocabulary.

import { address } from "./heap.js";

const MOST_HELPERS = 3;

/** The whole of a helper. It goes backwards, towards the read, and changes no byte. */
function touchPages() {
  const PAGE = 4096;
  self.onmessage = ({ data: { memory, at, size } }) => {
    const bytes = new Uint8Array(memory.buffer, at, size);
    // Other atomic operations read first, which makes the system handle the page twice.
    for (let i = size - 1; i >= 0; i -= PAGE) Atomics.compareExchange(bytes, i, 0, 0);
  };
}

function startPageHelpers() {
  if (self.name.startsWith("em-pthread")) return [];
  const length = Math.min(/** @type {any} */ (self).llamatabConfig.spareCores, MOST_HELPERS);
  const url = URL.createObjectURL(new Blob([`(${touchPages})()`], { type: "text/javascript" }));
  return Array.from({ length }, () => {
    const helper = new Worker(url);
    helper.onerror = (event) => event.preventDefault(); // without it, a load is only slower
    return helper;
  });
}

// They start before the engine does, because a worker cannot while the one that made it is busy.
// They end only with the engine. If a worker ends while its maker is being terminated, Chromium
// never frees the maker, which here would be the whole model.
const pageHelpers = startPageHelpers();

/** Readies the memory that the engine's next large allocations will get.
 * @param {import("../hooks.js").Engine} engine @param {number} bytes */
export function preparePages({ plugin: { stock, memory }, heap }, bytes) {
  const start = pageHelpers.length && address(stock.malloc(heap.word(bytes)));
  if (!start) return;
  heap.free(start);
  const size = Math.floor(bytes / pageHelpers.length);
  for (const [index, helper] of pageHelpers.entries()) {
    helper.postMessage({ memory, at: start + index * size, size });
  }
}
