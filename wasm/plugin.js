// Runs ahead of Emscripten's glue, in the engine's worker and in each of its threads.

/** @param {string} text */
function fromBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

/** @param {any} manifest */
export function createPlugin(manifest) {
  /** @type {Record<string, any>} */
  const stock = {};
  /** @type {WebAssembly.Memory} */
  let memory;

  /**
   * @param {string} alias
   * @param {any} call
   */
  function replace(alias, call) {
    const { slot, adapter } = manifest.hooks[alias];
    const module = new WebAssembly.Module(fromBase64(adapter));
    const instance = new WebAssembly.Instance(module, { hook: { call } });
    stock.table.set(manifest.is64 ? BigInt(slot) : slot, instance.exports.call);
  }

  return {
    /**
     * @param {WebAssembly.Exports} exports
     * @param {WebAssembly.Memory} engineMemory
     */
    attach(exports, engineMemory) {
      memory = engineMemory;
      for (const [name, value] of Object.entries(exports)) {
        if (name.startsWith(manifest.prefix)) stock[name.slice(manifest.prefix.length)] = value;
      }
    },
    start() {
      const report = () => ({ active: false, kernels: [], reason: "not built" });
      /** @type {any} */ (self).llamatabEngineReady?.({ memory, is64: manifest.is64, stock, replace, report });
    },
  };
}
