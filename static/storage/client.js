// What llamatab.browser.opfs and llamatab.browser.fetch call.
import { fetchFile, fileHandle, folderHandle, parentAndName, startWorker } from "./shared.js";

export { askToPersist } from "./persist.js";

const IDLE_MS = 500;

/** @type {Set<StorageWorker>} */
const idle = new Set();

/** One storage worker, held by one caller until `release`. */
export class StorageWorker {
  /** The bytes that the running operation has reached. */
  size = 0;
  #worker = startWorker("worker.js");
  /** @type {Promise<unknown>} */
  #running = Promise.resolve();
  #broken = false;
  #timer = 0;

  static take() {
    const [worker = new StorageWorker()] = idle;
    idle.delete(worker);
    clearTimeout(worker.#timer);
    return worker;
  }

  /** Never rejects: a failure is the result's `error`. @param {string} operation @param {object} request */
  run(operation, request) {
    this.size = 0;
    this.#running = new Promise((resolve) => {
      this.#worker.onmessage = ({ data }) => {
        if (data.result) resolve(data.result);
        else this.size = data.size;
      };
      this.#worker.onerror = (event) => {
        event.preventDefault();
        this.#broken = true;
        resolve({ error: { name: "WorkerError", message: "the storage worker did not start" } });
      };
    });
    this.#worker.postMessage({ operation, request });
    return this.#running;
  }

  /** Stop what runs. Resolves to its result, once its file is closed. */
  stop() {
    this.#worker.postMessage({ operation: "abort" });
    return this.#running;
  }

  async release() {
    await this.stop();
    const end = () => {
      idle.delete(this);
      this.#worker.terminate();
    };
    if (this.#broken) return end();
    idle.add(this);
    this.#timer = setTimeout(end, IDLE_MS);
  }
}

/** @template T @param {Promise<T>} lookup */
async function ifFound(lookup) {
  try {
    return await lookup;
  } catch (error) {
    if (/** @type {Error} */ (error).name === "NotFoundError") return undefined;
    throw error;
  }
}

/** Private windows have the function but refuse the call. */
export async function hasFileSystem() {
  try {
    await navigator.storage.getDirectory();
    return true;
  } catch {
    return false;
  }
}

/** The file carries its handle, through which the engine reads it faster, and its path, by which
 * a later visit finds it. @param {string} path */
export function getFile(path) {
  const withHandle = async (/** @type {FileSystemFileHandle} */ handle) =>
    Object.assign(await handle.getFile(), { handle, path });
  return ifFound(fileHandle(path, false).then(withHandle));
}

/** The parts of a stored file, as one. @param {Blob[]} parts */
export function joinFiles(parts) {
  return parts.length === 1 ? parts[0] : Object.assign(new Blob(parts), { parts });
}

/** @param {string} path */
export async function listNames(path) {
  const names = [];
  const folder = await ifFound(folderHandle(path.split("/"), false));
  for await (const name of folder?.keys() ?? []) names.push(name);
  return names;
}

/** @param {string} path */
export async function remove(path) {
  const found = await ifFound(parentAndName(path, false));
  if (found) await ifFound(found.parent.removeEntry(found.name, { recursive: true }));
}

/** @param {string} from @param {string} to */
export async function move(from, to) {
  const handle = /** @type {any} */ (await fileHandle(from, false));
  const { parent, name } = await parentAndName(to, true);
  try {
    await handle.move(parent, name);
  } catch {
    // Only where a move cannot replace a file does the old one go before the new one is there.
    await remove(to);
    await handle.move(parent, name);
  }
}

/**
 * A small request. It stops reading after `limit` bytes, whatever the server sends.
 * @param {string} url @param {Parameters<typeof fetchFile>[1]} init @param {number} limit
 */
export async function request(url, init, limit) {
  const { response, headers } = await fetchFile(url, init);
  const reader = response.body?.getReader();
  const chunks = [];
  for (let size = 0; reader && size < limit; ) {
    const { value } = await reader.read();
    if (!value) break;
    chunks.push(value);
    size += value.length;
  }
  reader?.cancel().catch(() => {});
  const start = new Uint8Array(await new Blob(chunks).slice(0, limit).arrayBuffer());
  return { status: response.status, headers, start };
}

/** `release` gives the lock back, or leaves the queue for it. @param {string} name */
export function requestLock(name) {
  const waiting = new AbortController();
  const { signal } = waiting;
  const released = new Promise((resolve) => signal.addEventListener("abort", resolve));
  /** @type {Promise<unknown>} */
  let ended;
  const granted = new Promise((grant, refuse) => {
    const hold = () => {
      grant(undefined);
      return released;
    };
    ended = navigator.locks
      .request(name, { signal }, hold)
      .catch((error) => (signal.aborted ? grant(undefined) : refuse(error)));
  });
  return {
    granted: () => granted,
    release() {
      waiting.abort();
      return ended;
    },
  };
}
