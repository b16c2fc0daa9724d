// Attention adds up a sequence's keys in the order of their cells, and once sequences come and go
// that is no longer the order of their positions. Sorting them keeps the logits the same to the
// last bit, wherever the cells lie.

import { address } from "./heap.js";

/** @typedef {import("./heap.js").Pointer} Pointer */

/** @param {import("../hooks.js").Engine} engine @returns {(on: boolean) => void} the switch */
export function keepKeysInOrder({ plugin: { stock, replace, is64 }, heap }) {
  const { WORD } = heap;
  const CELLS_AT = is64 ? 224 : 132; // llama_kv_cache::v_cells
  const POSITIONS_AT = 4 * WORD; // llama_kv_cells::pos
  const DATA_AT = is64 ? 248 : 176; // ggml_tensor::data

  /** @param {number} tensor @param {number} dimension */
  const extent = (tensor, dimension) => heap.ints(tensor + 2 * WORD + 8 * dimension)[0];

  /** @param {Int32Array | Uint16Array} values @param {number[]} order */
  function rearrange(values, order) {
    const before = values.slice(0, order.length);
    for (let i = 0; i < order.length; i++) values[i] = before[order[i]];
  }

  /** @param {Pointer[]} values the cache's context, the mask, and more */
  function sortKeys(...values) {
    stock.fillMask(...values);
    // The cells are [keys, sequences], and the mask is [keys, tokens, 1, sequences].
    const [mask, list] = heap.words(address(values[1]), 2);
    const isAllocated = (/** @type {number} */ tensor) => tensor && heap.follow(tensor + WORD);
    if (!isAllocated(mask) || !isAllocated(list)) return;
    const cache = heap.follow(address(values[0]) + 2 * WORD);
    const positions = heap.vector(heap.follow(heap.follow(cache + CELLS_AT)) + POSITIONS_AT);
    const [keys, tokens] = [extent(mask, 0), extent(mask, 1)];
    for (let sequence = 0; sequence < extent(list, 1); sequence++) {
      const padded = heap.ints(heap.follow(list + DATA_AT) + 4 * keys * sequence, keys);
      const cells = padded.subarray(0, padded.includes(-1) ? padded.indexOf(-1) : keys);
      if (cells.every((cell, i) => !i || positions[cells[i - 1]] <= positions[cell])) continue;
      const order = [...cells.keys()].sort((a, b) => positions[cells[a]] - positions[cells[b]]);
      rearrange(cells, order);
      const rows = heap.follow(mask + DATA_AT) + 2 * keys * tokens * sequence;
      for (let row = 0; row < tokens; row++) {
        rearrange(heap.halves(rows + 2 * keys * row, keys), order);
      }
    }
  }
  return replace("fillMask", sortKeys, false);
}
