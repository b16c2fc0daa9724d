// Gives the engine its files. Left alone, wllama would fetch each tensor through Python's thread,
// copy it twice, and seek four times for each word of a vocabulary.

import { beginMappings, finishMapping } from "./mapping.js";
import { Reader } from "./reader.js";
import { takeShortcuts } from "./shortcuts.js";

/** @typedef {{node: {name: string}}} Stream A file that is open in Emscripten's file system. */

const REPORTED_BYTES = 2 ** 20;

/** @param {import("../hooks.js").Engine} engine @returns {import("../hooks.js").Commands} */
export function addFiles(engine) {
  const { plugin, config, heap, post } = engine;
  /** @type {Record<string, Reader>} */
  const readers = {};
  /** @type {import("./mapping.js").Mapping[]} */
  let mappings = [];
  let unreported = 0;
  let endShortcuts = () => {};

  /** @template T @param {() => T} read */
  function orEnd(read) {
    try {
      return read();
    } catch (error) {
      post("fatal", `File read failed: ${error}`);
      throw error;
    }
  }

  /** @param {Stream} stream @param {unknown} _memory
   * @param {number} at @param {number} size @param {number} from */
  function read({ node }, _memory, at, size, from) {
    const count = orEnd(() => readers[node.name].read(heap.bytes(at, size), from));
    unreported += count;
    if (unreported >= REPORTED_BYTES) {
      post("read", unreported);
      unreported = 0;
    }
    return count;
  }

  /** @param {Stream} stream */
  function mmap({ node }) {
    const [mapping] = mappings.filter(({ file }) => file.name === node.name);
    orEnd(() => finishMapping(engine, mapping, readers[node.name]));
    return { ptr: mapping.at, allocated: false };
  }

  const { MEMFS } = /** @type {any} */ (self).llamatabEmscripten;
  Object.assign(MEMFS.ops_table.file.stream, { read, mmap });
  // Emscripten cannot give back a part of a mapping, and llama.cpp would warn of that.
  plugin.replace("unmapPart", () => {});

  return {
    /** @param {import("./reader.js").GivenFile[]} files */
    async beginLoad(files) {
      endShortcuts = takeShortcuts(engine);
      const mapped = files.filter(({ name }) => config.mapped && /^(model|draft)-/.test(name));
      const opening = files.map(async (file) => {
        readers[file.name] = await Reader.open(file);
      });
      [mappings] = await Promise.all([beginMappings(engine, mapped), ...opening]);
    },
    endLoad() {
      for (const reader of Object.values(readers)) reader.close();
      endShortcuts();
    },
  };
}
