// Drives llama-server's loop, which wllama runs once for each result that it is asked for.
//
// The server is shown one slot at a time. The home slot evaluates its own request, in sequence 0.
// A side slot evaluates nothing: it is handed logits, and only samples and parses. So each side
// request moves at its own pace, and Python batches their tokens as it does any sequence's.

import { address } from "./heap.js";
import { Request } from "./request.js";

/** @typedef {import("./heap.js").Pointer} Pointer */

const HOME = 0;
const SERVER_WORDS = 2048; // the list of slots lies within the first of these

export class Server {
  /** The request that the engine is working on, if it is. @type {Request | undefined} */
  request;
  /** The `llama_context`, as the engine's functions take it. @type {Pointer} */
  context = 0;
  /** The `llama_vocab`, likewise. It is known after the first request. @type {Pointer} */
  vocab = 0;
  /** Called whenever `request` is set. @type {((request: Request) => void)[]} */
  onRequest = [];

  #stock;
  #heap;
  #post;
  /** @type {Request[]} by slot */ #requests = [];
  /** @type {[string, unknown][]} What side requests have reported. */ #events = [];
  /** Addresses: of the server, its list of slots, and the first slot. */
  #at = { server: 0, list: 0, first: 0 };
  #slotSize = 0;
  #cachedOffset = 0;
  #launching = false;
  #nextRead = HOME;
  /** The logits that the side slot is given. */ #logits = 0;
  /** @type {(on: boolean) => void} */ #haltLoop;
  /** @type {((on: boolean) => void)[]} */ #standIns;

  /** @param {any} plugin @param {import("./heap.js").Heap} heap @param {number} slots
   * @param {(event: string, value?: unknown) => void} post */
  constructor({ stock, replace }, heap, slots, post) {
    this.#stock = stock;
    this.#heap = heap;
    this.#post = post;
    const nothing = () => {};
    this.#haltLoop = replace("runQueue", nothing, false);
    this.#standIns = [
      replace("decodeBatch", () => 1, false),
      replace("trimSlot", nothing, false),
      replace("saveCheckpoint", nothing, false),
      replace("logitsAt", () => heap.word(this.#logits), false),
    ];

    replace("initServer", (/** @type {Pointer} */ server) => {
      this.#findSlots(address(server), slots);
      return stock.initServer(server);
    });
    replace("validatePrompt", (/** @type {Pointer} */ list, /** @type {Pointer} */ context) =>
      this.#admit(list, context),
    );
    replace("commonPrefix", (/** @type {Pointer} */ cached, /** @type {Pointer} */ wanted) => {
      this.#cachedOffset ||= (address(cached) - this.#at.first) % this.#slotSize;
      const length = stock.commonPrefix(cached, wanted);
      if (!this.#launching) this.request?.report("cached", address(length));
      return length;
    });
    // The server would keep up to 8 GiB of old KV state in the heap. Ours goes to disk.
    replace("savePrompt", () => 0);
    // Each step returns one result, so an empty opening one would delay every token by a step.
    replace("sendPartial", (/** @type {unknown[]} */ ...values) => {
      const opening = values[4];
      if (!opening) stock.sendPartial(...values);
    });
    replace("sendResult", (/** @type {unknown[]} */ ...values) => {
      if (this.request) this.request.unread++;
      stock.sendResult(...values);
    });
  }

  /** @returns {import("../hooks.js").Commands} */
  commands() {
    return {
      /** Comes before a request is posted. @param {{slot: number, plan: object}} given */
      open: ({ slot, plan }) => {
        // A cancelled request lets go of its slot only if the loop runs while the slot is shown.
        this.#stock.releaseSlot(this.#slot(slot));
        const collect = (/** @type {string} */ event, /** @type {unknown} */ value) => {
          this.#events.push([event, value]);
        };
        this.#requests[slot] = new Request(plan, slot === HOME ? this.#post : collect);
      },
      /** Comes after it, and moves it into its slot. @param {number} slot */
      launch: async (slot) => {
        this.#launching = true;
        await this.#attendTo(slot, () => this.#runLoop()).finally(() => {
          this.#launching = false;
        });
        const { prompt, unread } = this.#requests[slot];
        return { tokens: Array.from(prompt?.tokens ?? []), length: prompt?.length ?? 0, unread };
      },
      sample: (given) => this.#sample(given),
      /** Says whose result wllama is asked for next. @param {number} slot */
      willRead: (slot) => {
        this.#nextRead = slot;
      },
    };
  }

  /** Lets wllama fetch a result. The loop runs only if none waits, or it would run ever further
   * ahead of a reply whose drafts give several tokens a step.
   * @param {() => Promise<void>} fetchResult */
  async step(fetchResult) {
    const slot = this.#nextRead;
    this.#nextRead = HOME;
    const request = this.#requests[slot];
    const halted = slot !== HOME || request.unread > 0;
    if (halted) this.#haltLoop(true);
    await (halted ? fetchResult() : this.#attendTo(HOME, fetchResult));
    if (halted) this.#haltLoop(false);
    request.unread = Math.max(request.unread - 1, 0);
  }

  /** The most tokens in one batch. */
  get batchSize() {
    return this.#heap.ints(address(this.context) + this.#heap.WORD, 3)[2];
  }

  /** The tokens that sequence 0 holds, without any media. */
  cachedTokens() {
    return this.#textTokens(this.#cachedList());
  }

  /** Empties sequence 0. */
  clearCache() {
    this.#stock.releaseSlot(this.#slot(HOME));
    this.#stock.clearSlot(this.#slot(HOME));
  }

  /** Says what the emptied sequence 0 has been filled with. @param {ArrayLike<number>} tokens */
  setCachedTokens(tokens) {
    this.#append(this.#cachedList(), tokens);
  }

  /** Samples a side request's next token.
   * @param {{slot: number, logits: Float32Array, scores?: Float32Array}} given */
  async #sample({ slot, logits, scores }) {
    const request = this.#requests[slot];
    const { sampled } = request;
    request.edited = scores && new Int32Array(scores.buffer, scores.byteOffset, scores.length);
    this.#events = [];
    await this.#heap.lend(logits.byteLength, (at) => {
      this.#heap.floats(at, logits.length).set(logits);
      this.#logits = at;
      return this.#attendTo(slot, async () => {
        // Before the first token the server goes through the prompt, a batch at a time.
        for (let left = request.prompt?.length ?? 0; left > 0; left--) {
          await this.#runLoop();
          if (request.sampled > sampled || request.unread) return;
        }
        throw new Error("a request that has ended was asked for a token");
      });
    });
    return JSON.stringify({ events: this.#events, unread: request.unread });
  }

  /** @param {number} slot @param {() => Promise<unknown>} work */
  async #attendTo(slot, work) {
    this.request = this.#requests[slot];
    for (const prepare of this.onRequest) prepare(this.request);
    this.#show(slot, 1);
    if (slot !== HOME) for (const use of this.#standIns) use(true);
    try {
      await work();
    } finally {
      if (slot !== HOME) for (const use of this.#standIns) use(false);
      this.#show(HOME, 1);
      this.request = undefined;
    }
  }

  #runLoop() {
    return this.#heap.lend(this.#heap.WORD, (owner) => {
      this.#heap.setWords(owner, [this.#at.server]);
      return this.#heap.enter(this.#stock.runLoop, this.#heap.word(owner));
    });
  }

  /** @param {Pointer} list the prompt's `server_tokens` @param {Pointer} context */
  #admit(list, context) {
    const request = /** @type {Request} */ (this.request);
    const { prompt, append, measure } = request.plan;
    if (prompt) {
      this.#stock.keepFirst(list, this.#heap.word(0));
      this.#append(list, prompt);
    }
    const tokens = this.#textTokens(list);
    if (append) this.#append(list, append);
    request.prompt = { tokens, length: this.#stock.nextPosition(list, -1n) };
    this.#show(HOME, 0); // so that this turn of the loop evaluates nothing
    return measure ? 0 : this.#stock.validatePrompt(list, context);
  }

  /** The list of slots is the vector whose elements begin with the numbers 0, 1, 2 and so on.
   * @param {number} server @param {number} count */
  #findSlots(server, count) {
    const heap = this.#heap;
    const words = heap.words(server, SERVER_WORDS);
    const index = words.findIndex((first, i) => {
      const size = (words[i + 1] - first) / count;
      if (!(size > 0 && size % 8 === 0 && first % 8 === 0 && words[i + 1] < heap.size))
        return false;
      const ids = Array.from({ length: count }, (_, slot) => heap.ints(first + slot * size)[0]);
      return ids.every((id, slot) => id === slot);
    });
    if (index < 0) throw new Error("the server's slots are not where they were expected");
    this.#at = { server, list: server + index * heap.WORD, first: words[index] };
    this.#slotSize = (words[index + 1] - words[index]) / count;
    // The server takes a slot's number for its place in the list, and each is shown alone.
    for (let slot = 0; slot < count; slot++) heap.ints(address(this.#slot(slot)))[0] = 0;
    this.context = heap.word(heap.follow(this.#at.first + heap.WORD));
    this.#show(HOME, 1);
  }

  /** @param {number} slot @param {number} count */
  #show(slot, count) {
    const begin = address(this.#slot(slot));
    this.#heap.setWords(this.#at.list, [begin, begin + count * this.#slotSize]);
  }

  /** @param {number} index @returns {Pointer} */
  #slot(index) {
    return this.#heap.word(this.#at.first + index * this.#slotSize);
  }

  #cachedList() {
    return this.#heap.word(this.#at.first + this.#cachedOffset);
  }

  /** @param {Pointer} list */
  #textTokens(list) {
    return this.#heap.lendVector([], (vector) => {
      this.#stock.textTokens(this.#heap.word(vector), list);
      return this.#heap.vector(vector).slice();
    });
  }

  /** @param {Pointer} list @param {ArrayLike<number>} tokens */
  #append(list, tokens) {
    this.#heap.lendVector(tokens, (at) => this.#stock.insertTokens(list, this.#heap.word(at)));
  }
}
