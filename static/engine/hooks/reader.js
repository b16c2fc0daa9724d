// Reads a stored or picked file without suspending, in the engine's worker or in one of its threads.

/** @typedef {{name: string, blob: Blob, handle?: FileSystemFileHandle}} GivenFile */

const WINDOW = 2 ** 18;

export class Reader {
  #blob;
  /** @type {FileSystemSyncAccessHandle | undefined} */ #opened;
  #window = { from: 0, bytes: new Uint8Array() };

  /** @param {Blob} blob */
  constructor(blob) {
    this.#blob = blob;
  }

  /** Opens the file itself, where the browser can do so without shutting other tabs out of it.
   * Bytes then go from the disk straight to their place. @param {GivenFile} file */
  static async open({ blob, handle }) {
    const reader = new Reader(blob);
    const kind = /** @type {any} */ (self).FileSystemSyncAccessHandle;
    if (!handle || !kind || !("mode" in kind.prototype)) return reader;
    const opening = /** @type {any} */ (handle).createSyncAccessHandle({ mode: "read-only" });
    reader.#opened = await opening.catch(() => undefined);
    if (reader.#opened?.getSize() !== blob.size) reader.close();
    return reader;
  }

  /** Lets the file be deleted. Until it is, it can still be read. */
  close() {
    this.#opened?.close();
    this.#opened = undefined;
  }

  /** Fills `out` as far as the file reaches, and returns how far that is.
   * @param {Uint8Array} out @param {number} from */
  read(out, from) {
    const size = Math.max(Math.min(out.length, this.#blob.size - from), 0);
    if (size >= WINDOW) this.#readAll(out.subarray(0, size), from);
    else if (size) out.set(this.#readAhead(from, size));
    return size;
  }

  /** The engine asks for a header a kilobyte at a time. @param {number} from @param {number} size */
  #readAhead(from, size) {
    const known = this.#window;
    if (from < known.from || from + size > known.from + known.bytes.length) {
      const bytes = new Uint8Array(Math.min(WINDOW, this.#blob.size - from));
      this.#readAll(bytes, from);
      this.#window = { from, bytes };
    }
    const start = from - this.#window.from;
    return this.#window.bytes.subarray(start, start + size);
  }

  /** @param {Uint8Array} out @param {number} from */
  #readAll(out, from) {
    let count = this.#opened?.read(out, { at: from });
    if (count === undefined) {
      const part = this.#blob.slice(from, from + out.length);
      const bytes = new Uint8Array(new FileReaderSync().readAsArrayBuffer(part));
      out.set(bytes);
      count = bytes.length;
    }
    if (count < out.length) throw new Error("the file has become shorter");
  }
}
