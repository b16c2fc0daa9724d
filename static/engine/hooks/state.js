// Copies the KV state of sequence 0 out of the engine and back in.

import { address } from "./heap.js";

/** @param {import("../hooks.js").Engine} engine @returns {import("../hooks.js").Commands} */
export function addState({ plugin: { stock }, heap, server }) {
  const { word } = heap;
  return {
    /** The KV state and its tokens, or nothing if it is over `limit` bytes. @param {number} limit */
    async saveState(limit) {
      const size = address(await heap.enter(stock.stateSize, server.context, 0, 0));
      if (size > limit) return undefined;
      const state = await heap.lend(size, async (at) => {
        const count = await heap.enter(stock.readState, server.context, word(at), word(size), 0, 0);
        return heap.bytes(at, address(count)).slice();
      });
      return { tokens: server.cachedTokens(), state: new Blob([state]) };
    },
    /** @param {{tokens: number[], state: Blob}} saved */
    async restoreState({ tokens, state }) {
      const bytes = new Uint8Array(await state.arrayBuffer());
      server.clearCache();
      const read = await heap.lend(bytes.length, (at) => {
        heap.bytes(at, bytes.length).set(bytes);
        return heap.enter(stock.writeState, server.context, word(at), word(bytes.length), 0, 0);
      });
      if (read) server.setCachedTokens(tokens);
      return Boolean(read);
    },
  };
}
