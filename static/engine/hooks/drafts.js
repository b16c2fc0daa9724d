// Speculation. The server checks a draft in one batch and keeps the tokens that it would have
// sampled anyway. A draft comes from a second model, or is copied from earlier in the text.

import { address } from "./heap.js";

/** @typedef {import("./heap.js").Pointer} Pointer */

export const LONGEST_DRAFT = 15;
const LONGEST_MATCH = 12; // longer ones are trusted no more
// A drafted token costs a third to a half of one decoded alone, and while a reply copies, a kept
// token saves only about two thirds of one.
const LEAST_CHANCE = 0.65;
const PRIOR_WEIGHT = 8; // in tokens

/**
 * Guesses that the text goes on as it did where its last tokens stood before. It scores each
 * guess, drafted or not, and so learns at no cost whether this reply copies.
 */
export class Drafter {
  /** By the length of the match: how often the next token was guessed, and guessed right. */
  #tries = new Array(LONGEST_MATCH + 1).fill(0);
  #hits = new Array(LONGEST_MATCH + 1).fill(0);
  /** The last guess was that the text from `at` on repeats the text from `from` on. */
  #last = { at: 0, from: 0, match: 0 };

  /** @param {Int32Array} tokens the prompt and the reply so far @param {number} most */
  draft(tokens, most) {
    this.#score(tokens);
    this.#last = this.#findMatch(tokens);
    const { from, match } = this.#last;
    if (!match) return [];
    let count = 0;
    for (let chance = 1; count < most && from + count < tokens.length; count++) {
      chance *= this.#chance(Math.min(match + count, LONGEST_MATCH));
      if (chance < LEAST_CHANCE) break;
    }
    return Array.from(tokens.subarray(from, from + count));
  }

  /** @param {number} match */
  #chance(match) {
    const prior = match < LONGEST_MATCH ? match / (match + 1.5) : 0.95;
    return (this.#hits[match] + PRIOR_WEIGHT * prior) / (this.#tries[match] + PRIOR_WEIGHT);
  }

  /** @param {Int32Array} tokens */
  #score(tokens) {
    const { at, from, match } = this.#last;
    for (let i = 0; match && at + i < tokens.length; i++) {
      const length = Math.min(match + i, LONGEST_MATCH);
      this.#tries[length]++;
      if (tokens[from + i] !== tokens[at + i]) return;
      this.#hits[length]++;
    }
  }

  /** The longest earlier match of the text's end, and the latest of those.
   * @param {Int32Array} tokens */
  #findMatch(tokens) {
    const at = tokens.length;
    const best = { at, from: 0, match: 0 };
    for (let from = at - 1; from > best.match && best.match < 4 * LONGEST_MATCH; from--) {
      let match = 0;
      while (match < from && tokens[from - 1 - match] === tokens[at - 1 - match]) match++;
      if (match > best.match) Object.assign(best, { from, match });
    }
    return best;
  }
}

/** @param {import("../hooks.js").Engine} engine @returns {import("../hooks.js").Commands} */
export function addDrafts({ plugin: { stock, replace }, config, heap, server }) {
  const { word, WORD } = heap;
  if (!config.draft) return {};

  /** The number of a `common_speculative_type`, which changes between versions.
   * @param {string} name */
  function methodNamed(name) {
    /** @param {number} method */
    const nameOf = (method) =>
      heap.lend(3 * WORD, (text) => {
        heap.lendVector([method], (list) => stock.draftMethodNames(word(text), word(list)));
        return new TextDecoder().decode(heap.string(text));
      });
    return Array.from({ length: 32 }, (_, method) => method).find((m) => nameOf(m) === name) ?? 0;
  }

  // wllama leaves the first setting, the list of methods, at "none".
  const method = methodNamed(config.draft === "model" ? "draft-simple" : "ngram-simple");
  replace("copyDraftSettings", (/** @type {Pointer} */ copy, /** @type {Pointer} */ original) => {
    const result = stock.copyDraftSettings(copy, original);
    heap.vector(address(copy))[0] = method;
    return result;
  });
  // All the slots go by the number 0.
  replace("initDrafts", (/** @type {Pointer} */ settings) => stock.initDrafts(settings, 1));

  // llama.cpp's own drafter guesses up to 48 tokens whatever the odds, which a CPU cannot afford.
  replace("draftFromText", (/** @type {Pointer} */ _, /** @type {Pointer} */ orders) => {
    const { request } = server;
    // The order is {wanted, most, position, last token, earlier tokens, result}.
    const order = heap.follow(address(orders));
    if (!request?.plan.draft || !heap.bytes(order, 1)[0]) return;
    const { until, stopBytes } = request.plan.draft;
    const [, room, , last] = heap.ints(order, 4);
    const [earlier, result] = heap.words(order + 16, 2);
    const tokens = new Int32Array(heap.vector(earlier).length + 1).fill(last);
    tokens.set(heap.vector(earlier));

    request.drafter ??= new Drafter();
    // A draft that filled the context to the brim would end the reply early.
    const most = Math.min(room - 1, until - tokens.length, server.batchSize - 1, LONGEST_DRAFT);
    const draft = request.drafter.draft(tokens, most);
    // The server samples all of a draft before it looks for the reply's end, and processors
    // must not run past that.
    const mayEnd = (/** @type {number} */ token) =>
      stock.isControl(server.vocab, token) ||
      heap.string(address(stock.piece(server.vocab, token))).some((b) => stopBytes.includes(b));
    const end = draft.findIndex(mayEnd);
    if (end >= 0) draft.length = end;
    if (draft.length) heap.setVector(result, draft);
  });
  return {};
}
