// Reads and writes the engine's memory, and calls its functions. An address is a plain number
// here, which is exact far past 4 GiB. The main build's functions take it as a BigInt: see `word`.

const LONG_STRING = 0x80; // the flag in the last byte of a libc++ string

/** @typedef {number | bigint} Pointer */

/** @param {Pointer} pointer */
export const address = (pointer) => (typeof pointer === "bigint" ? Number(pointer) : pointer >>> 0);

/** wllama's worker reads the compat build's pointers as signed, which fails past 2 GiB. */
export function mendPointers() {
  const emscripten = /** @type {any} */ (self).llamatabEmscripten;
  const { cwrap } = emscripten;
  /** @param {string} name @param {string} result @param {unknown[]} rest */
  emscripten.cwrap = (name, result, ...rest) => {
    const call = cwrap(name, result, ...rest);
    if (result !== "number") return call;
    return async (/** @type {unknown[]} */ ...values) => address(await call(...values));
  };
}

export class Heap {
  #memory;
  #stock;
  #is64;

  /** @param {{memory: WebAssembly.Memory, is64: boolean, stock: any}} plugin */
  constructor({ memory, is64, stock }) {
    this.#memory = memory;
    this.#stock = stock;
    this.#is64 = is64;
    /** The bytes in a pointer. */
    this.WORD = is64 ? 8 : 4;
    /** A pointer or a size, as the engine's functions take it. @type {(value: number) => any} */
    this.word = is64 ? BigInt : Number;
  }

  /** How far the memory has grown. */
  get size() {
    return this.#memory.buffer.byteLength;
  }

  // Each of these views lasts only until the engine next allocates.

  /** @param {number} at @param {number} count */
  bytes(at, count) {
    return new Uint8Array(this.#memory.buffer, at, count);
  }

  /** @param {number} at @param {number} count */
  halves(at, count) {
    return new Uint16Array(this.#memory.buffer, at, count);
  }

  /** @param {number} at @param {number} count */
  ints(at, count = 1) {
    return new Int32Array(this.#memory.buffer, at, count);
  }

  /** @param {number} at @param {number} count */
  floats(at, count = 1) {
    return new Float32Array(this.#memory.buffer, at, count);
  }

  /** @param {number} at @param {number} count */
  words(at, count) {
    if (this.#is64) return Array.from(new BigUint64Array(this.#memory.buffer, at, count), Number);
    return Array.from(new Uint32Array(this.#memory.buffer, at, count));
  }

  /** The pointer that is stored at an address. @param {number} at */
  follow(at) {
    return this.words(at, 1)[0];
  }

  /** @param {number} at @param {number[]} values */
  setWords(at, values) {
    if (this.#is64) new BigUint64Array(this.#memory.buffer, at).set(values.map(BigInt));
    else new Uint32Array(this.#memory.buffer, at).set(values);
  }

  /** @param {number} size */
  allocate(size) {
    const at = address(this.#stock.malloc(this.word(size)));
    if (!at) throw new Error(`the engine cannot allocate ${size} bytes`);
    return at;
  }

  /** @param {number} at */
  free(at) {
    this.#stock.free(this.word(at));
  }

  /** Lends memory until `use` returns or, if it is async, settles.
   * @template T @param {number} size @param {(at: number) => T} use @returns {T} */
  lend(size, use) {
    const at = this.allocate(size);
    let result;
    try {
      result = use(at);
    } finally {
      if (!(result instanceof Promise)) this.free(at);
    }
    return /** @type {T} */ (
      result instanceof Promise ? result.finally(() => this.free(at)) : result
    );
  }

  /** A view of a `std::vector<int32_t>`. @param {number} at */
  vector(at) {
    const [begin, end] = this.words(at, 2);
    return this.ints(begin, (end - begin) / 4);
  }

  /** Replaces the contents of a `std::vector<int32_t>`.
   * @param {number} at @param {ArrayLike<number>} values */
  setVector(at, values) {
    this.free(this.follow(at));
    const begin = this.allocate(4 * values.length + 4);
    const end = begin + 4 * values.length;
    this.ints(begin, values.length).set(values);
    this.setWords(at, [begin, end, end]);
  }

  /** Lends a `std::vector<int32_t>`.
   * @template T @param {ArrayLike<number>} values @param {(at: number) => T} use */
  lendVector(values, use) {
    return this.lend(3 * this.WORD, (at) => {
      this.setWords(at, [0, 0, 0]);
      if (values.length) this.setVector(at, values);
      try {
        return use(at);
      } finally {
        this.free(this.follow(at));
      }
    });
  }

  /** The bytes of a `std::string`, which holds short text in itself. @param {number} at */
  string(at) {
    const head = this.bytes(at, 3 * this.WORD);
    const last = head[head.length - 1];
    if (!(last & LONG_STRING)) return head.slice(0, last);
    const [data, size] = this.words(at, 2);
    return this.bytes(data, size).slice();
  }

  /** The bytes of an array of `std::string`, and their sizes as a format for Python's `struct`.
   * @param {number} at @param {number} count */
  joinStrings(at, count) {
    const size = 3 * this.WORD;
    const heads = this.bytes(at, count * size);
    const sizes = new Int32Array(count);
    /** @type {number[]} */
    const bytes = [];
    for (let index = 0, head = 0; index < count; index++, head += size) {
      const [start, last] = [bytes.length, heads[head + size - 1]];
      // Most are short, and a view for each would cost far more than its few bytes.
      if (last & LONG_STRING) for (const byte of this.string(at + head)) bytes.push(byte);
      else for (let i = 0; i < last; i++) bytes.push(heads[head + i]);
      sizes[index] = bytes.length - start;
    }
    return { bytes: new Uint8Array(bytes), layout: `${sizes.join("s")}s` };
  }

  /** Lends a `std::string` to read.
   * @template T @param {Uint8Array} text @param {(at: number) => T} use */
  lendString(text, use) {
    const head = 3 * this.WORD;
    return this.lend(head + text.length, (at) => {
      this.setWords(at, [at + head, text.length, 0]);
      this.bytes(at + head - 1, 1)[0] = LONG_STRING;
      this.bytes(at + head, text.length).set(text);
      return use(at);
    });
  }

  /**
   * Calls a function that may suspend, as anything that touches the GPU does. Only a command may
   * call this, never a hook, and it must await each call before it makes the next.
   * @param {Function} call one of `plugin.stock` @param {unknown[]} values its arguments
   * @returns {Promise<any>}
   */
  async enter(call, ...values) {
    // @ts-expect-error Emscripten's glue, which follows in the same script, defines it.
    const asyncify = Asyncify;
    if (this.#is64) return asyncify.makeAsyncFunction(call)(...values);
    if (!asyncify.funcWrappers.has(call)) asyncify.instrumentFunction(call);
    const result = asyncify.funcWrappers.get(call)(...values);
    return asyncify.currData ? asyncify.whenDone() : result;
  }
}
