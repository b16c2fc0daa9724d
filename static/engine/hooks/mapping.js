// Copies whole files into the heap, where llama.cpp takes them for mapped ones. Their place is
// known from the start, so idle threads read the weights while the engine builds its tokenizer.

import { Reader } from "./reader.js";
import { isThread, threads } from "./threads.js";

/**
 * @typedef {import("./reader.js").GivenFile} GivenFile
 * @typedef {object} Mapping
 * @property {GivenFile} file
 * @property {number} at The address of its copy.
 * @property {number} statesAt The address of a state for each of its pieces.
 */

const MOST_HELPERS = 3;
const PIECE = 2 ** 23;
const [UNREAD, TAKEN, READ] = [0, 1, 2];

const piecesOf = (/** @type {GivenFile} */ file) => Math.ceil(file.blob.size / PIECE);

/** @param {WebAssembly.Memory} memory @param {Mapping} mapping */
const statesOf = (memory, { file, statesAt }) =>
  new Int32Array(memory.buffer, statesAt, piecesOf(file));

/** Reads a piece, unless another thread has taken it. If that fails, the piece is free again.
 * @param {WebAssembly.Memory} memory @param {Mapping} mapping
 * @param {Reader} reader @param {number} piece */
function readPiece(memory, mapping, reader, piece) {
  const states = statesOf(memory, mapping);
  if (Atomics.compareExchange(states, piece, UNREAD, TAKEN) !== UNREAD) return;
  let state = UNREAD;
  try {
    const from = piece * PIECE;
    const size = Math.min(PIECE, mapping.file.blob.size - from);
    reader.read(new Uint8Array(memory.buffer, mapping.at + from, size), from);
    state = READ;
  } finally {
    Atomics.store(states, piece, state);
    Atomics.notify(states, piece);
  }
}

/** @param {{memory: WebAssembly.Memory, mappings: Mapping[]}} job */
async function helpToRead({ memory, mappings }) {
  const readers = await Promise.all(mappings.map(({ file }) => Reader.open(file)));
  self.postMessage({ isReading: true });
  try {
    for (const [index, mapping] of mappings.entries()) {
      for (let piece = 0; piece < piecesOf(mapping.file); piece++) {
        readPiece(memory, mapping, readers[index], piece);
      }
    }
  } catch {} // The engine's worker reads what is left, and reports the error if it meets it too.
  for (const reader of readers) reader.close();
}

if (isThread) self.addEventListener("message", ({ data }) => data.read && helpToRead(data.read));

/** Makes room for the files, and has idle threads begin on them.
 * @param {import("../hooks.js").Engine} engine @param {GivenFile[]} files
 * @returns {Promise<Mapping[]>} */
export async function beginMappings({ plugin: { memory }, heap }, files) {
  const ALIGNMENT = 64;
  const mappings = files.map((file) => {
    const at = Math.ceil(heap.allocate(file.blob.size + ALIGNMENT) / ALIGNMENT) * ALIGNMENT;
    const mapping = { file, at, statesAt: heap.allocate(4 * piecesOf(file)) };
    statesOf(memory, mapping).fill(UNREAD);
    return mapping;
  });
  const { spareCores } = /** @type {any} */ (self).llamatabConfig;
  // A thread that the engine put to work while it was opening a file would never close it.
  const enlist = (/** @type {Worker | MessagePort} */ helper) =>
    new Promise((resolve) => {
      helper.addEventListener("message", resolve, { once: true });
      helper.postMessage({ read: { memory, mappings } });
    });
  await Promise.all(threads.slice(0, Math.min(spareCores, MOST_HELPERS)).map(enlist));
  return mappings;
}

/** Joins the threads, and returns once the whole file is in its place.
 * @param {import("../hooks.js").Engine} engine @param {Mapping} mapping @param {Reader} reader */
export function finishMapping({ plugin: { memory }, post }, mapping, reader) {
  const states = statesOf(memory, mapping);
  for (let piece = 0; piece < states.length; piece++) {
    readPiece(memory, mapping, reader, piece);
    post("read", Math.min(PIECE, mapping.file.blob.size - piece * PIECE));
  }
  for (let piece = 0; piece < states.length; piece++) {
    while (Atomics.load(states, piece) !== READ) {
      Atomics.wait(states, piece, TAKEN);
      readPiece(memory, mapping, reader, piece); // in case its thread failed
    }
  }
}
