// Starts wllama's worker with our plug-in, and loads a model into it. All the steps of a load are
// sent at once and wait in the worker, so the load goes on while this thread is busy with Python.

import { IS_CHROMIUM, Siblings } from "./siblings.js";

const site = new URL("../", import.meta.url);
const LOG_LINES = 600;

/**
 * @typedef {object} Order All that decides a load.
 * @property {Blob[]} blobs The shards, then any projector.
 * @property {Record<string, Blob>} extras Further files, by their names under /models.
 * @property {any} params wllama's load parameters.
 * @property {import("./hooks.js").Config & {compat: boolean}} config
 *
 * @typedef {object} Owner
 * @property {(message: any) => void} receive Hears the worker's messages.
 * @property {(reason: string) => void} end Hears of its death.
 * @property {(files: GivenFile[]) => Promise<unknown>} prepare Sends what precedes any read.
 *
 * @typedef {import("./hooks/reader.js").GivenFile} GivenFile
 */

/** @param {string} path */
async function fetchText(path) {
  const response = await fetch(new URL(path, site));
  if (!response.ok) throw new Error(`${path} answered HTTP ${response.status}`);
  return response.text();
}

/** While a build's modules are held here, Chromium gives their machine code to its next engine.
 * @type {Map<boolean, WebAssembly.Module[]>} */
const keptCode = new Map();

const folderOf = (/** @type {boolean} */ compat) => `runtime/wllama${compat ? "-compat" : ""}`;

/** The code that wllama's worker and its threads run. @param {boolean} compat */
export async function workerCode(compat) {
  const scripts = ["engine/hooks.js", `${folderOf(compat)}/plugin.js`].map(fetchText);
  return ["self.llamatabEmscripten = Module;", ...(await Promise.all(scripts))].join("\n");
}

/** storage/client.js notes on each stored file where it came from. @param {any} blob */
const handleOf = (blob) => blob.handle;

export class Launch {
  /** wllama's `ProxyToWorker`, which sends its actions. @type {any} */
  proxy;
  /** The level and the text of each line logged. @type {[string, string][]} */
  log = [];
  #isOver = false;
  #lifeline = `llamatab-engine-${Math.random()}`;
  #siblings = new Siblings();
  #order;
  #owner;
  /** @type {PromiseWithResolvers<void>} */
  #running = Promise.withResolvers();
  /** Resolves once the load no longer needs this thread. */
  underWay = this.#running.promise;

  /** @param {Order} order @param {Owner} owner */
  constructor(order, owner) {
    this.#order = order;
    this.#owner = owner;
  }

  /** Resolves to wllama's description of the loaded model. */
  async load() {
    const { blobs, params, config } = this.#order;
    const { compat, kernels } = config;
    const [{ Wllama }, script] = await Promise.all([
      import(new URL("runtime/wllama/index.js", site).href),
      workerCode(compat),
    ]);
    const spareCores = params.n_gpu_layers ? 0 : params.n_threads - 1;
    const [lifeline, keepsCode] = [this.#lifeline, IS_CHROMIUM && kernels];
    const settings = JSON.stringify({ kernels, spareCores, lifeline, keepsCode });
    const jsPath = { code: `self.llamatabConfig = ${settings};\n${script}` };
    const wasmPath = new URL(`${folderOf(compat)}/wllama.wasm`, site).href;
    // wllama's own cache is not used, and would throw where storage is missing.
    const wllama = new Wllama({ default: wasmPath }, { logger: this.#logger(), cacheManager: {} });
    wllama.getWorkerResources = () => ({ wasmPath, jsPath, compat });
    wllama.checkWasmVersion = () => {}; // It would need an answer, and a site is one release.
    const set = (/** @type {any} */ made) => made && this.#adopt(made);
    Object.defineProperty(wllama, "proxy", { get: () => this.proxy, set });
    // A plain Blob has no name, so wllama keeps our order of shards.
    const unnamed = blobs.map((blob) => Object.assign(blob.slice(), { handle: handleOf(blob) }));
    await wllama.loadModel(unnamed, params);
    return wllama.getLoadedContextInfo();
  }

  end() {
    this.#isOver = true;
    this.#running.resolve();
    this.proxy?.wllamaExit();
    this.#siblings.end();
  }

  /** @param {any} proxy */
  #adopt(proxy) {
    this.proxy = proxy;
    const { extras, params, config } = this.#order;
    proxy.useAsyncFile = false; // hooks/files.js reads without suspending
    const hasWorker = this.#watchWorkerOf(proxy);
    const send = (/** @type {Promise<unknown>} */ step) =>
      step.catch((error) => this.#owner.end(error?.message ?? String(error)));
    const [moduleInit, start] = [proxy.moduleInit.bind(proxy), proxy.wllamaStart.bind(proxy)];
    const more = Object.entries(extras).map(([name, blob]) => ({ name, blob }));
    proxy.moduleInit = async (/** @type {GivenFile[]} */ named) => {
      send(moduleInit([]));
      await hasWorker;
      const files = [...named, ...more].map((file) => ({ ...file, handle: handleOf(file.blob) }));
      for (const { name, blob } of files) send(proxy.fileAlloc(name, blob.size, false));
      send(this.#owner.prepare(files));
    };
    proxy.wllamaStart = () => {
      send(start());
      return { success: true };
    };
    // The engine reads these parameters, and wllama does not pass them on.
    const added = { n_ctx_checkpoints: params.n_ctx_checkpoints, use_mmap: config.mapped };
    const act = proxy.wllamaAction.bind(proxy);
    proxy.wllamaAction = (/** @type {string} */ name, /** @type {object} */ body) =>
      act(name, name === "load" ? { ...body, ...added } : body);
  }

  /** Resolves when the proxy has made its worker. @param {any} proxy */
  #watchWorkerOf(proxy) {
    const hasWorker = Promise.withResolvers();
    const onError = (/** @type {ErrorEvent} */ event) => {
      event.preventDefault();
      this.#owner.end(event.message || "its worker failed");
    };
    let worker = /** @type {Worker | undefined} */ (undefined);
    Object.defineProperty(proxy, "worker", {
      get: () => worker,
      set: (/** @type {Worker | undefined} */ made) => {
        worker = made;
        if (!made) return;
        if (this.#isOver) this.end();
        this.#siblings.joinTo(made, proxy.nbThread, onError);
        const onFirstWord = () => this.#siblings.running().then(() => this.#running.resolve());
        made.addEventListener("message", onFirstWord, { once: true });
        made.addEventListener("message", ({ data }) => {
          if (data.llamatab === "code") keptCode.set(proxy.resources.compat, data.value);
          else if (data.llamatab !== "alive") this.#owner.receive(data);
          else navigator.locks.request(this.#lifeline, () => this.#owner.end("its worker ended"));
        });
        made.addEventListener("error", onError);
        hasWorker.resolve(made);
      },
    });
    return hasWorker.promise;
  }

  #logger() {
    const { log } = this;
    const at = (/** @type {string} */ level) => (/** @type {unknown} */ line) => {
      if (typeof line !== "string") return;
      // Only the first line of a message carries its level.
      const last = log.at(-1);
      if (level === "plain" && last?.[0] === "error") last[1] += `\n${line}`;
      else if (log.push([level, line]) > 2 * LOG_LINES) log.splice(0, LOG_LINES);
    };
    return { debug: at("info"), log: at("plain"), warn: at("warn"), error: at("error") };
  }
}
