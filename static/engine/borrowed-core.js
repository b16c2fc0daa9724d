// Tells an engine that has a thread on every core when Python's thread needs one of them.
// Left to the operating system, it would push out a thread whose work all the others wait for.

const scope = /** @type {any} */ (self);

export class BorrowedCore {
  /** Whether this browser can tell when a thread has run out of work. */
  static get possible() {
    return Boolean(scope.scheduler?.postTask);
  }

  /** Not zero while the core is wanted. */
  flag = new Int32Array(new SharedArrayBuffer(4));
  #held = false;

  /** Keeps the core until this thread has nothing more to do. */
  hold() {
    if (this.#held) return;
    const set = (/** @type {boolean} */ held) => {
      this.#held = held;
      Atomics.store(this.flag, 0, Number(held));
    };
    set(true);
    scope.scheduler.postTask(() => set(false), { priority: "background" });
  }
}
