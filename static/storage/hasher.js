import { startWorker } from "./shared.js";

const MAX_WAITING_BYTES = 16 << 20;

/** @typedef {{sha256?: string, state?: Uint8Array, failure?: string}} Answer */

/** SHA-256 of a stream, computed in hash-worker.js. */
export class Hasher {
  #worker = startWorker("hash-worker.js");
  /** Steps that have been sent, oldest first. @type {((answer: Answer) => void)[]} */
  #unanswered = [];
  #waitingBytes = 0;
  /** @type {string | undefined} */
  #failure;
  #wake = () => {};

  constructor() {
    this.#worker.onmessage = ({ data }) => {
      this.#failure ??= data.failure;
      this.#unanswered.shift()?.(data);
    };
    this.#worker.onerror = (event) => {
      event.preventDefault();
      this.#failure = "the hashing worker did not start";
      for (const answer of this.#unanswered.splice(0)) answer({});
    };
  }

  /** @param {Uint8Array} [state] From an earlier `finish`, to go on where that left off. */
  begin(state) {
    this.#send("begin", state);
  }

  /** Takes the chunk's buffer. Waits only while the hash is far behind. @param {Uint8Array<ArrayBuffer>} chunk */
  async update(chunk) {
    const { length } = chunk;
    this.#waitingBytes += length;
    this.#send("update", chunk, [chunk.buffer]).then(() => {
      this.#waitingBytes -= length;
      this.#wake();
    });
    while (this.#waitingBytes > MAX_WAITING_BYTES) {
      await new Promise((resolve) => {
        this.#wake = () => resolve(undefined);
      });
    }
  }

  async finish() {
    const answer = await this.#send("finish");
    if (this.#failure) throw new Error(this.#failure);
    return answer;
  }

  /**
   * @param {string} step @param {Uint8Array} [bytes] @param {Transferable[]} transfer
   * @returns {Promise<Answer>}
   */
  #send(step, bytes, transfer = []) {
    if (this.#failure) return Promise.resolve({});
    this.#worker.postMessage({ step, bytes }, transfer);
    return new Promise((resolve) => this.#unanswered.push(resolve));
  }
}
