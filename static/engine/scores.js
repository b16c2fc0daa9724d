// Python's side of passing logits from the engine; handover.js is the other.

const [STATE, POSTED] = [0, 1];
const [RESTING, NEAR, OFFERED] = [0, 1, 2];
// Longer than the engine needs from announcing scores to offering them.
const SPIN_MS = 1;

/** Runs Python on scores. It copies them itself, since a proxy for them costs more than that. */
export class Editor {
  #array;
  #edit;
  #warmUp;
  #view = new Int32Array(0);

  /** The members of `Editor` in browser/wllama.py.
   * @param {[any, () => boolean, () => void]} parts */
  constructor(parts) {
    [this.#array, this.#edit, this.#warmUp] = parts;
  }

  /** The weights have just pushed Python and its array out of the processor's caches. */
  warmUp() {
    this.#bits().fill(0);
    this.#warmUp();
  }

  /** @param {Int32Array} scores the bits of the floats */
  run(scores) {
    this.#bits().set(scores);
    if (this.#edit()) scores.set(this.#bits());
  }

  #bits() {
    // The array stays where it is, but a view of it is emptied when Python's heap grows.
    if (!this.#view.length) {
      const borrowed = this.#array.getBuffer("i32");
      this.#view = borrowed.data;
      borrowed.release();
    }
    return this.#view;
  }
}

/** The shared memory that the engine offers scores in, and waits on. */
export class SharedScores {
  #heard = 0;
  #closed = false;
  #editor;

  /** @param {number} size @param {() => Editor | undefined} editor gives the current one */
  constructor(size, editor) {
    const buffer = new SharedArrayBuffer(64 + 4 * size);
    /** What the engine needs. Unless `watched`, it follows each offer with an event. */
    this.ends = {
      turn: new Int32Array(buffer, 0, 2),
      scores: new Int32Array(buffer, 64),
      watched: "waitAsync" in Atomics,
    };
    this.#editor = editor;
    if (this.ends.watched) this.#watch();
  }

  /** Call after handling each of the engine's events. @param {number} count so far */
  heard(count) {
    this.#heard = count;
    this.#serve();
  }

  close() {
    this.#closed = true;
    Atomics.notify(this.ends.turn, STATE);
  }

  /** Edits the scores on offer, unless events that came before them are still on their way. */
  #serve() {
    const { turn, scores } = this.ends;
    if (Atomics.load(turn, STATE) !== OFFERED || Atomics.load(turn, POSTED) > this.#heard) {
      return false;
    }
    this.#withEditor((editor) => editor.run(scores));
    Atomics.store(turn, STATE, RESTING);
    Atomics.notify(turn, STATE);
    return true;
  }

  /** Gets there sooner than a message would. */
  async #watch() {
    const { turn } = this.ends;
    while (!this.#closed) {
      if (Atomics.load(turn, STATE) === NEAR) this.#withEditor((editor) => editor.warmUp());
      const until = performance.now() + SPIN_MS;
      while (Atomics.load(turn, STATE) === NEAR && performance.now() < until);
      const state = Atomics.load(turn, STATE);
      if (!this.#serve()) await Atomics.waitAsync(turn, STATE, state).value;
    }
  }

  /** Stop can interrupt Python anywhere, and the engine must still get its answer.
   * @param {(editor: Editor) => void} use */
  #withEditor(use) {
    try {
      const editor = this.#editor();
      if (editor) use(editor);
    } catch (error) {
      reportError(error);
    }
  }
}
