// Steps through a request without Python, which is slow to wake with caches that the weights have
// emptied. It takes the results in bursts instead.

/** @typedef {{has_more: boolean, is_error: boolean}} Answer */

export class Bursts {
  /** The tokens sampled since the last burst. @type {number[]} */
  tokens = [];
  /** @type {Answer[]} */ #answers = [];
  /** @type {PromiseWithResolvers<void>} */ #due = Promise.withResolvers();
  /** @type {unknown} */ #failure;
  #over = false;

  /** @param {() => Promise<Answer>} step queues one step @param {number} ms between bursts */
  constructor(step, ms) {
    this.#run(step, ms)
      .catch((error) => {
        this.#failure = error;
      })
      .finally(() => {
        this.#over = true;
        this.#due.resolve();
      });
  }

  /** Resolves to the next burst's `tokens` and `answers`, as JSON. */
  async take() {
    if (!this.#over) await this.#due.promise;
    if (this.#failure && !this.#answers.length) throw this.#failure;
    this.#due = Promise.withResolvers();
    return JSON.stringify({ tokens: this.tokens.splice(0), answers: this.#answers.splice(0) });
  }

  /** Queues no further step. */
  stop() {
    this.#over = true;
  }

  /** @param {() => Promise<Answer>} step @param {number} ms */
  async #run(step, ms) {
    let dueAt = performance.now() + ms;
    let current = step();
    while (!this.#over) {
      // The engine starts on the next without waiting for this thread.
      const next = step();
      const answer = await current;
      this.#answers.push(answer);
      if (answer.is_error || !answer.has_more) return;
      if (performance.now() >= dueAt) {
        dueAt = performance.now() + ms;
        this.#due.resolve();
      }
      current = next;
    }
  }
}
