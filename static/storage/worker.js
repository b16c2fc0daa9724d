// The storage worker: moves bytes from a response or a Blob into OPFS, hashing as it writes.
// It does one thing at a time, and decides nothing: Python sees the headers before `save`.
import { Hasher } from "./hasher.js";
import { fetchFile, fileHandle } from "./shared.js";

const MEMORY_PIECE = 32 << 20;

/** @typedef {ReadableStreamDefaultReader<Uint8Array<ArrayBuffer>>} Reader */
/** @typedef {{write(chunk: Uint8Array<ArrayBuffer>): void, close(): Blob | undefined}} Sink */

let controller = new AbortController();
let stallMs = 0;
/** @type {Hasher | undefined} */
let sharedHasher;
/** The response that `open` began. @type {{reader?: Reader, first?: Uint8Array<ArrayBuffer>}} */
let response = {};

/** @template T @param {Promise<T>} network @returns {Promise<T>} */
async function unlessStalled(network) {
  const stall = () => controller.abort(new DOMException("no data arrived", "TimeoutError"));
  const timer = setTimeout(stall, stallMs);
  try {
    return await network;
  } finally {
    clearTimeout(timer);
  }
}

async function* responseChunks() {
  const { reader, first } = response;
  if (!reader || !first) return;
  yield first;
  for (;;) {
    const { value } = await unlessStalled(reader.read());
    if (!value) return;
    yield value;
  }
}

/** @param {Blob} blob */
async function* blobChunks(blob) {
  // Slices, not a stream: a stream may read far ahead of the writer.
  const step = 4 << 20;
  for (let start = 0; start < blob.size; start += step) {
    controller.signal.throwIfAborted();
    yield new Uint8Array(await blob.slice(start, start + step).arrayBuffer());
  }
}

/** @param {string} path @param {number} offset @returns {Promise<Sink>} */
async function fileSink(path, offset) {
  const access = await (await fileHandle(path, true)).createSyncAccessHandle();
  let at = offset;
  try {
    access.truncate(offset);
  } catch (error) {
    access.close();
    throw error;
  }
  return {
    write(chunk) {
      const written = access.write(chunk, { at });
      // Some browsers report a full disk as a short write, or as an error code in its place.
      if (written !== chunk.length) throw new DOMException("short write", "QuotaExceededError");
      at += written;
    },
    close() {
      try {
        access.flush();
      } finally {
        access.close();
      }
      return undefined;
    },
  };
}

/** @param {Blob} kept @returns {Sink} */
function memorySink(kept) {
  /** @type {BlobPart[]} */
  let pieces = [kept];
  let loose = 0;
  return {
    write(chunk) {
      pieces.push(chunk.slice());
      loose += chunk.length;
      if (loose < MEMORY_PIECE) return;
      // The browser can page a Blob out, which it cannot do for arrays.
      pieces = [new Blob(pieces)];
      loose = 0;
    },
    close: () => new Blob(pieces),
  };
}

/** @param {Uint8Array} [state] */
function beginHash(state) {
  sharedHasher ??= new Hasher();
  sharedHasher.begin(state);
  return sharedHasher;
}

/** @param {unknown} error */
function describe(error) {
  const { name, message } = /** @type {Error} */ (error);
  return { name, message };
}

/** @type {Record<string, (request: any) => Promise<object>>} */
const operations = {
  /** @param {{url: string, headers: Record<string, string>, timeoutMs: number}} request */
  async open({ url, headers, timeoutMs }) {
    stallMs = timeoutMs;
    const { signal } = controller;
    const answer = await unlessStalled(fetchFile(url, { headers, signal }));
    const reader = answer.response.body?.getReader();
    response = { reader, first: reader && (await unlessStalled(reader.read())).value };
    const start = response.first?.slice(0, 256) ?? new Uint8Array();
    return { status: answer.response.status, headers: answer.headers, start };
  },

  /**
   * Append `body`, or else the open response, to the first bytes of the file, which are `kept`.
   * Without a path the result is a Blob. What was written stays, even after an error.
   * `state`, from a try that broke off, spares hashing `kept` again.
   * @param {{
   *   path?: string, kept: Blob, body?: Blob, hash: boolean, state?: Uint8Array, limit?: number
   * }} request
   */
  async save({ path, kept, body, hash, state, limit }) {
    const hasher = hash ? beginHash(state) : undefined;
    if (hasher && !state) for await (const chunk of blobChunks(kept)) await hasher.update(chunk);
    let size = kept.size;
    const sink = path ? await fileSink(path, size) : memorySink(kept);
    let error;
    try {
      for await (const chunk of body ? blobChunks(body) : responseChunks()) {
        sink.write(chunk);
        size += chunk.length;
        postMessage({ size });
        await hasher?.update(chunk);
        if (limit && size > limit) break;
      }
    } catch (caught) {
      error = describe(caught);
    }
    return { size, error, blob: sink.close(), ...(await hasher?.finish()) };
  },

  /** @param {{body: Blob}} request */
  async digest({ body }) {
    const hasher = beginHash();
    let size = 0;
    for await (const chunk of blobChunks(body)) {
      size += chunk.length;
      postMessage({ size });
      await hasher.update(chunk);
    }
    return hasher.finish();
  },
};

self.onmessage = async ({ data: { operation, request } }) => {
  if (operation === "abort") {
    controller.abort();
    response = {};
    return;
  }
  if (controller.signal.aborted) controller = new AbortController();
  const result = await operations[operation](request).catch((error) => ({
    error: describe(error),
  }));
  postMessage({ result });
};
