// Evaluates batches of our own. A lane is one of llama.cpp's sequences: lane 0 belongs to the
// server, and engines/llamacpp/lanes.py decides what the others hold.

import { LONGEST_DRAFT } from "./drafts.js";
import { address } from "./heap.js";
import { keepKeysInOrder } from "./key-order.js";

/** @typedef {import("./heap.js").Pointer} Pointer */

// Indices of 32-bit fields: in llama_context_params, and in the context's own copy of them.
const ASKED = { lanes: 3, outputs: 5, outputsEach: 6 };
const KEPT = { cells: 0, lanes: 4, outputs: 6 };
// Places in the table of llama_memory_i's virtual functions.
const [REMOVE, COPY, FIRST_POSITION, LAST_POSITION] = [7, 8, 12, 13];
const NO_ROOM = 1; // from llama_decode, which has then changed nothing

/** @param {import("../hooks.js").Engine} engine @returns {import("../hooks.js").Commands} */
export function addLanes(engine) {
  const { plugin, config, heap, server, post } = engine;
  const { stock, replace } = plugin;
  const { word, WORD } = heap;
  const MEMORY_AT = plugin.is64 ? 280 : 208; // llama_context::memory
  const useKeyOrder = keepKeysInOrder(engine);

  // The server asks for a lane and its logits for each slot, and side slots need neither.
  replace("contextSettings", (/** @type {Pointer} */ result, /** @type {Pointer} */ given) => {
    stock.contextSettings(result, given);
    const asked = heap.ints(address(result), 7);
    const each = config.draft === "ngram" ? LONGEST_DRAFT + 1 : asked[ASKED.outputsEach];
    asked[ASKED.lanes] = config.lanes;
    if (!config.embeddings) asked[ASKED.outputs] = Math.max(config.lanes, each);
  });

  // A request may scale the adapters, and they stay so. The first list is the one from the load.
  let loadedAdapters = word(0);
  const watchAdapters = replace("useAdapters", (/** @type {Pointer[]} */ ...values) => {
    loadedAdapters = values[1];
    watchAdapters(false);
    stock.useAdapters(...values);
  });

  const settings = () => heap.ints(address(server.context) + WORD, 7);
  const memory = () => heap.follow(address(server.context) + MEMORY_AT);
  /** @param {number} method @param {number[]} values */
  const ask = (method, ...values) => {
    const call = stock.table.get(word(heap.follow(heap.follow(memory()) + method * WORD)));
    return call(word(memory()), ...values);
  };
  const empty = (/** @type {number} */ lane) => ask(REMOVE, lane, -1, -1);

  /** Cuts a lane to a length, and returns it. A recurrent state cannot go back, and nor can a
   * sliding window that has moved on: such a lane is emptied, and the result is 0.
   * @param {number} lane @param {number} length */
  function trim(lane, length) {
    if (length && ask(LAST_POSITION, lane) === length - 1) return length;
    if (length && ask(FIRST_POSITION, lane) === 0 && ask(REMOVE, lane, length, -1)) return length;
    empty(lane);
    return 0;
  }

  /** @param {number} from @param {number} to @param {number} length */
  function copy(from, to, length) {
    empty(to);
    ask(COPY, from, to, -1, -1);
    return trim(to, length);
  }

  /** Writes a llama_batch, and the arrays that it points to.
   * @param {number} at @param {{token: number, position: number, lane: number, output: boolean}[]} entries */
  function writeBatch(at, entries) {
    const count = entries.length;
    const lists = at + 7 * WORD;
    const [tokens, positions, ones, lanes, outputs] = [0, 1, 2, 3, 4].map(
      (index) => lists + count * (WORD + 4 * index),
    );
    heap.setWords(at, [count, tokens, 0, positions, ones, lists, outputs]);
    heap.ints(ones, count).fill(1);
    entries.forEach(({ token, position, lane, output }, index) => {
      heap.setWords(lists + index * WORD, [lanes + 4 * index]);
      heap.ints(tokens, count)[index] = token;
      heap.ints(positions, count)[index] = position;
      heap.ints(lanes, count)[index] = lane;
      heap.bytes(outputs, count)[index] = Number(output);
    });
  }

  return {
    /** The size of the cache, and the name of the C++ class that holds it, if there is one. */
    describeCache() {
      const cells = settings()[KEPT.cells];
      if (!memory()) return { cells, kind: "" };
      const typeInfo = heap.follow(heap.follow(memory()) - WORD);
      const name = heap.bytes(heap.follow(typeInfo + WORD), 64).slice();
      return { cells, kind: new TextDecoder().decode(name).match(/llama\w+/)?.[0] };
    },

    /** Gives each lane the start of another, or of itself. Returns the lengths that they have.
     * @param {[from: number, to: number, length: number][]} moves */
    arrange: (moves) =>
      moves.map(([from, to, length]) => (from === to ? trim(to, length) : copy(from, to, length))),

    /** Gives a lane what lane 0 has of `tokens`, if that is at least `least`. Returns the count.
     * @param {{lane: number, tokens: number[], least: number}} wanted */
    borrow({ lane, tokens, least }) {
      const cached = server.cachedTokens();
      // An image takes up positions, and has no tokens.
      if (ask(LAST_POSITION, 0) !== cached.length - 1) return 0;
      let length = 0;
      while (length < cached.length && cached[length] === tokens[length]) length++;
      return length >= least ? copy(0, lane, length) : 0;
    },

    /** Gives lane 0 the contents of another. @param {{lane: number, tokens: number[]}} given */
    bequeath({ lane, tokens }) {
      server.clearCache();
      if (copy(lane, 0, tokens.length)) server.setCachedTokens(tokens);
    },

    /** Frees the cells that only lane 0 holds. No request may be using them. */
    evict: () => server.clearCache(),

    /**
     * Evaluates runs of tokens as one batch. Returns the logits [outputs, n_vocab] of the tokens
     * from each run's index `first` on, or nothing if the cache has no room.
     * @param {{runs: {lane: number, start: number, tokens: number[], first: number}[],
     *          vocabSize: number, exact: boolean}} batch
     */
    async decode({ runs, vocabSize, exact }) {
      const entries = runs.flatMap(({ lane, start, tokens, first }) =>
        tokens.map((token, i) => ({ token, position: start + i, lane, output: i >= first })),
      );
      const outputs = entries.filter(({ output }) => output).length;
      // These limits cost memory, so they rise only now. Python knows which caches allow it.
      const kept = settings();
      kept[KEPT.lanes] = Math.max(kept[KEPT.lanes], ...runs.map(({ lane }) => lane + 1));
      kept[KEPT.outputs] = Math.max(kept[KEPT.outputs], kept[KEPT.lanes], outputs);
      useKeyOrder(exact);
      if (loadedAdapters) stock.useAdapters(server.context, loadedAdapters);

      const status = await heap.lend(7 * WORD + entries.length * (WORD + 17), (at) => {
        writeBatch(at, entries);
        return heap.enter(stock.decode, server.context, word(at));
      });
      if (status === NO_ROOM) return undefined;
      if (status) throw new Error(`llama_decode gave ${status}`);
      if (!outputs) return new Float32Array(0);
      const first = entries.findIndex(({ output }) => output);
      const at = address(await heap.enter(stock.logitsAt, server.context, first));
      if (Number.isNaN(heap.floats(at)[0])) post("fatal", "the model's output was NaN");
      return heap.floats(at, outputs * vocabSize).slice();
    },
  };
}
