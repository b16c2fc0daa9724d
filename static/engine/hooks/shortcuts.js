// Leaves out the work of a load that has no effect.

import { address } from "./heap.js";

/** @typedef {import("./heap.js").Pointer} Pointer */

/** Returns what ends them. @param {import("../hooks.js").Engine} engine */
export function takeShortcuts({ plugin: { stock, replace, kernels }, config, heap }) {
  // Memory beyond the heap's former end holds zeros, and takes up no room until it is touched.
  let newest = { buffer: 0, untouchedFrom: 0 };
  const noteNewest = replace("allocateBuffer", (/** @type {Pointer[]} */ ...values) => {
    const untouchedFrom = heap.size;
    const buffer = stock.allocateBuffer(...values);
    newest = { buffer: address(buffer), untouchedFrom };
    return buffer;
  });
  const skipUntouched = replace("clearBuffer", (/** @type {Pointer} */ buffer, value = 0) => {
    if (value || address(buffer) !== newest.buffer) return stock.clearBuffer(buffer, value);
    const [data, size] = heap.words(newest.buffer + 15 * heap.WORD, 2);
    heap.bytes(data, Math.min(Math.max(newest.untouchedFrom - data, 0), size)).fill(0);
    newest.buffer = 0;
  });
  // The engine wipes the whole cache after its trial runs. Forgetting their few cells is enough.
  const skipWiping = replace("clearCache", (/** @type {Pointer} */ cache) =>
    stock.clearCache(cache, 0),
  );
  // The server evaluates two tokens only to see whether the cache can drop one of them.
  const rehearse = (/** @type {Pointer} */ context) => {
    kernels.only_repack(true);
    const answer = stock.tryCache(context);
    kernels.only_repack(false);
    return answer;
  };
  const skipTrial = replace("tryCache", rehearse, Boolean(kernels) && config.mapped);

  return () => {
    for (const use of [noteNewest, skipUntouched, skipWiping, skipTrial]) use(false);
  };
}
