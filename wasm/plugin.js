// Runs ahead of Emscripten's glue, in the engine's worker and in each of its threads.
// prepare.py writes the manifest, and makes the glue call the five methods of createPlugin.

/**
 * @typedef {object} Manifest
 * @property {string} prefix What the names of the relinker's exports start with.
 * @property {boolean} is64
 * @property {Record<string, {slot: number, adapter: string}>} hooks
 * @property {{variants: Variant[], types: Record<string, number>,
 *   slots: Record<string, number>}} kernels
 *
 * @typedef {{simd: string, file: string, dataBytes: number, dataAlignment: number,
 *   tableSize: number}} Variant The kernels, compiled for one kind of SIMD.
 * @typedef {{module: WebAssembly.Module, data: number, tableSize: number}} Library
 *   The kernels and their data.
 * @typedef {Record<string, any>} Exports
 */

const OTHER_KERNELS = ["activations", "attention", "experts", "get_rows", "recurrent", "swiglu"];

/** @param {string} text */
function fromBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

/** @param {Manifest} manifest */
export function createPlugin({ prefix, is64, hooks, kernels: needs }) {
  const worker = /** @type {any} */ (self);
  const isWanted = worker.llamatabConfig?.kernels !== false;
  /** @type {(value: number) => any} */
  const word = is64 ? BigInt : Number;
  /** @type {Exports} */
  const stock = {};
  /** @type {WebAssembly.Memory} */
  let memory;
  /** @type {WebAssembly.Module} */
  let engineModule;
  /** @type {(Variant & {module: WebAssembly.Module}) | undefined} */
  let compiled;
  /** @type {Library | undefined} Set once this thread runs our kernels. */
  let installed;
  /** What the kernels' leading thread asks and tells. The engine's hooks may fill these in. */
  const host = {
    /** Whether another thread of ours needs a core right now. */
    lendsACore: () => false,
    /** The size of the vocabulary, if the two calls below are wanted; otherwise 0. */
    awaitedLogits: () => 0,
    logitsNear: () => {},
    /** @type {(logits: number | bigint) => void} */
    logitsReady: () => {},
  };

  /**
   * @param {string} alias
   * @param {any} call A function, or a WebAssembly.Suspending.
   * @param {boolean} atOnce
   * @returns {(on: boolean) => void} Switches between `call` and the stock function.
   */
  function replace(alias, call, atOnce = true) {
    const { slot, adapter } = hooks[alias];
    const module = new WebAssembly.Module(fromBase64(adapter));
    const instance = new WebAssembly.Instance(module, { hook: { call } });
    let isOn = false;
    const use = (/** @type {boolean} */ on) => {
      if (on !== isOn) stock.table.set(word(slot), on ? instance.exports.call : stock[alias]);
      isOn = on;
    };
    use(atOnce);
    return use;
  }

  /**
   * Every thread has an instance of its own. They share the data, and agree on function pointers.
   * @param {Library} library
   * @returns {Exports}
   */
  function instantiate({ module, data, tableSize }) {
    /** @type {any} */
    const table = { element: "anyfunc", initial: word(tableSize + 1) };
    if (is64) table.address = "i64";
    const env = {
      memory,
      __stack_pointer: stock.stackPointer,
      __memory_base: word(data),
      __table_base: word(1),
      __indirect_function_table: new WebAssembly.Table(table),
    };
    const engine = {
      ...stock,
      milliseconds: () => performance.now(),
      lends_a_core: () => host.lendsACore(),
      awaited_logits: () => host.awaitedLogits(),
      logits_near: () => host.logitsNear(),
      logits_ready: (/** @type {number | bigint} */ logits) => host.logitsReady(logits),
    };
    return new WebAssembly.Instance(module, { env, engine }).exports;
  }

  /**
   * @param {Library} library
   * @param {Exports} kernels
   */
  function install(library, kernels) {
    for (const [alias, slot] of Object.entries(needs.slots)) {
      stock.table.set(word(slot), kernels[alias]);
    }
    installed = library;
  }

  /** Throws the reason if the stock kernels have to stay. */
  function loadKernels() {
    if (!isWanted) throw new Error("They were switched off.");
    if (!compiled) throw new Error("This browser lacks WebAssembly instructions that they need.");
    const { simd, module, dataBytes, dataAlignment, tableSize } = compiled;
    const allocated = Number(stock.malloc(word(dataBytes + dataAlignment)));
    const data = Math.ceil(allocated / dataAlignment) * dataAlignment;
    new Uint8Array(memory.buffer, data, dataBytes).fill(0);
    const library = { module, data, tableSize };
    const kernels = instantiate(library);
    kernels.__wasm_apply_data_relocs();
    kernels.choose_dot(false);

    if (!kernels.check_layout()) throw new Error("The engine's tensors have another layout.");
    for (const [name, type] of Object.entries(needs.types)) {
      if (!kernels.check_product(type)) throw new Error(`${name} disagrees with the stock kernel.`);
    }
    for (const name of OTHER_KERNELS) {
      if (!kernels[`check_${name}`]()) throw new Error(`${name} disagrees with the stock kernel.`);
    }
    install(library, kernels);
    return { kernels, simd };
  }

  /** @returns {{kernels?: Exports, report: () => object}} */
  function tryKernels() {
    try {
      const { kernels, simd } = loadKernels();
      const [nodesBefore, bytesBefore] = [kernels.count_nodes_taken(), kernels.count_repacked()];
      const names = [...Object.keys(needs.types), ...OTHER_KERNELS];
      const report = () => ({
        active: true,
        kernels: names,
        reason: null,
        simd,
        operations: (kernels.count_nodes_taken() - nodesBefore) >>> 0,
        repacked: kernels.count_repacked() - bytesBefore,
      });
      return { kernels, report };
    } catch (error) {
      const reason = /** @type {Error} */ (error).message;
      return { report: () => ({ active: false, kernels: [], reason, operations: 0 }) };
    }
  }

  return {
    /**
     * In the engine's worker, while the engine is fetched. Takes the first variant of the kernels
     * whose instructions this browser has.
     * @param {(name: string) => Promise<BufferSource>} read Gives a file beside the engine's.
     */
    async compile(read) {
      for (const variant of isWanted ? needs.variants : []) {
        const module = await WebAssembly.compile(await read(variant.file)).catch(() => undefined);
        compiled = module && { ...variant, module };
        if (compiled) return;
      }
    },

    /**
     * In every thread, once the engine is instantiated.
     * @param {WebAssembly.Exports} exports
     * @param {WebAssembly.Memory} engineMemory
     * @param {WebAssembly.Module} module
     */
    attach(exports, engineMemory, module) {
      memory = engineMemory;
      engineModule = module;
      for (const [name, value] of Object.entries(exports)) {
        if (name.startsWith(prefix)) stock[name.slice(prefix.length)] = value;
      }
    },

    /** In the engine's worker, after the C++ constructors and before any thread runs. */
    start() {
      const loaded = tryKernels();
      const modules = [engineModule, compiled?.module];
      worker.llamatabEngineReady?.({ memory, is64, stock, replace, host, modules, ...loaded });
    },

    /** Goes with the message that starts a thread, so that all threads run the same code. */
    invitation: () => installed,

    /** @param {Library | undefined} library What `invitation` gave. */
    join(library) {
      if (library && !installed) install(library, instantiate(library));
    },
  };
}
