// Makes loading quick: weights go from the disk straight into the heap, and memory that is new is
// not cleared. Left alone, wllama fetches each tensor through Python's thread and copies it twice.

import { address } from "./heap.js";
import { preparePages } from "./pages.js";

/**
 * @typedef {import("./heap.js").Pointer} Pointer
 * @typedef {{name: string, blob: Blob, handle?: FileSystemFileHandle}} GivenFile
 */

/** Opens a stored file, where the browser can do so without shutting other tabs out of it.
 * @param {GivenFile} file @returns {Promise<FileSystemSyncAccessHandle | undefined>} */
async function openDirectly({ blob, handle }) {
  const kind = /** @type {any} */ (self).FileSystemSyncAccessHandle;
  if (!handle || !kind || !("mode" in kind.prototype)) return undefined;
  const opening = /** @type {any} */ (handle).createSyncAccessHandle({ mode: "read-only" });
  const opened = await opening.catch(() => undefined);
  if (opened?.getSize() === blob.size) return opened;
  opened?.close();
}

/**
 * wllama seeks four times for each word of a vocabulary, only to note its place in the file.
 * Through Emscripten's file system, that takes as long as building the tokenizer.
 * @param {import("../hooks.js").Engine["plugin"]} plugin
 */
function keepPlaces({ stock, replace }) {
  const [FROM_HERE, FROM_END] = [1, 2];
  /** @type {Map<number, number>} */
  const places = new Map();
  replace("seekFile", (/** @type {Pointer} */ file, offset = 0n, whence = 0) => {
    let place = Number(whence === FROM_END ? stock.seekFile(file, offset, whence) : offset);
    if (whence === FROM_HERE) place += places.get(address(file)) ?? 0;
    places.set(address(file), place);
    return BigInt(place);
  });
  replace("closeFile", (/** @type {Pointer} */ file) => {
    places.delete(address(file));
    return stock.closeFile(file);
  });
}

/** @param {import("../hooks.js").Engine} engine @returns {import("../hooks.js").Commands} */
export function addFiles(engine) {
  const { plugin, heap, post } = engine;
  const { stock, replace } = plugin;
  /** @type {Map<string, {blob: Blob, opened?: FileSystemSyncAccessHandle}>} */
  const files = new Map();

  /** @param {string} path @param {number} offset @param {number} size @param {number} at */
  async function read(path, offset, size, at) {
    const file = files.get(path.slice(path.lastIndexOf("/") + 1));
    if (!file) throw new Error(`there is no file ${path}`);
    if (file.opened) return file.opened.read(heap.bytes(at, size), { at: offset });
    const bytes = new Uint8Array(await file.blob.slice(offset, offset + size).arrayBuffer());
    heap.bytes(at, size).set(bytes);
    return bytes.length;
  }
  // launch.js puts this in the place of wllama's reader.
  const scope = /** @type {any} */ (self);
  scope.llamatabReadFile = async (/** @type {Parameters<typeof read>} */ ...values) => {
    const count = await read(...values).catch((error) => {
      post("fatal", `File read failed: ${error}`);
      return 0;
    });
    post("read", count);
    return heap.word(count);
  };

  // Memory beyond the heap's former end holds zeros, and takes up no room until it is touched.
  let newest = { buffer: 0, untouchedFrom: 0 };
  replace("allocateBuffer", (/** @type {Pointer[]} */ ...values) => {
    const untouchedFrom = heap.size;
    const buffer = stock.allocateBuffer(...values);
    newest = { buffer: address(buffer), untouchedFrom };
    return buffer;
  });
  const skipUntouched = replace("clearBuffer", (/** @type {Pointer} */ buffer, value = 0) => {
    if (value || address(buffer) !== newest.buffer) return stock.clearBuffer(buffer, value);
    const [data, size] = heap.words(newest.buffer + 15 * heap.WORD, 2);
    heap.bytes(data, Math.min(Math.max(newest.untouchedFrom - data, 0), size)).fill(0);
    newest.buffer = 0;
  });
  // The engine wipes the whole cache after its trial runs. Forgetting their few cells is enough.
  const skipWiping = replace("clearCache", (/** @type {Pointer} */ cache) =>
    stock.clearCache(cache, 0),
  );

  return {
    /** @param {GivenFile[]} given */
    async beginLoad(given) {
      const bytes = given.reduce((sum, file) => sum + file.blob.size, 0);
      preparePages(engine, bytes);
      keepPlaces(plugin);
      for (const file of given) {
        files.set(file.name, { blob: file.blob, opened: await openDirectly(file) });
      }
    },
    endLoad() {
      for (const [name, { blob, opened }] of files) {
        opened?.close();
        files.set(name, { blob });
      }
      skipUntouched(false);
      skipWiping(false);
    },
  };
}
