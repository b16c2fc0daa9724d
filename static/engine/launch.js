// Starts wllama's worker with our plug-in, and then loads a model into it. The first half needs no
// model, so the app begins it while Python is still starting.

import { IS_CHROMIUM, Siblings } from "./siblings.js";

const site = new URL("../", import.meta.url);
const LOG_LINES = 600;
// The scripts that run in the engine's worker, ahead of the plug-in. They share one scope.
const HOOKS = `threads drafts files handover heap key-order lanes mapping reader request sampling
server shortcuts state text`;
const GPU = "device nudge thrift vector-product";
const WORKER_SCRIPTS = [
  ...GPU.split(" ").map((name) => `gpu/${name}.js`),
  ...HOOKS.split(/\s/).map((name) => `engine/hooks/${name}.js`),
  "engine/hooks.js",
];

/**
 * @typedef {object} Shape What has to be known of an engine before its worker starts.
 * @property {boolean} compat
 * @property {boolean} kernels
 * @property {number} threads
 * @property {boolean} gpu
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

/** Fetching a build's twenty scripts again would take a tenth of a load.
 * @type {Map<boolean, string>} */
const keptScripts = new Map();

const folderOf = (/** @type {boolean} */ compat) => `runtime/wllama${compat ? "-compat" : ""}`;

/** The code that wllama's worker and its threads run. @param {boolean} compat */
export async function workerCode(compat) {
  const [plugin, ...modules] = await Promise.all(
    [`${folderOf(compat)}/plugin.js`, ...WORKER_SCRIPTS].map(fetchText),
  );
  const ours = modules.join("\n").replace(/^import [^;]+;$|^export /gm, "");
  const settings = "self.llamatabEmscripten = Module;";
  return `${settings}\n(() => {\n"use strict";\n${ours}\n})();\n${plugin}`;
}

/** storage/client.js notes on each stored file where it came from. @param {any} blob */
const handleOf = (blob) => blob.handle;

export class Launch {
  /** wllama's `ProxyToWorker`, which sends its actions. @type {any} */
  proxy;
  /** The level and the text of each line logged. @type {[string, string][]} */
  log = [];
  isOver = false;
  /** Hears the worker's messages, and of its death.
   * @type {{receive: (message: any) => void, end: (reason: string) => void}} */
  owner = { receive() {}, end: () => this.end() };
  /** Makes a `Wllama`, whose proxy is whatever `choose` makes of its own.
   * @type {Promise<(choose: (made: any) => unknown) => any>} */
  #started;
  #lifeline = `llamatab-engine-${Math.random()}`;
  #siblings = new Siblings();

  /** @param {Shape} shape */
  constructor(shape) {
    this.#started = this.#start(shape);
    this.#started.catch(() => this.end()); // `load` reports it
  }

  /**
   * Resolves to wllama's description of the loaded model.
   * @param {Blob[]} blobs the shards, then any projector
   * @param {Record<string, Blob>} extras further files, by their names under /models
   * @param {any} params wllama's load parameters
   * @param {(files: GivenFile[]) => Promise<unknown>} prepare runs before any file is read
   */
  async load(blobs, extras, params, prepare) {
    const wllama = (await this.#started)(() => this.proxy);
    const more = Object.entries(extras).map(([name, blob]) => ({ name, blob }));
    this.proxy.moduleInit = async (/** @type {GivenFile[]} */ named) => {
      const files = [...named, ...more].map((file) => ({ ...file, handle: handleOf(file.blob) }));
      for (const { name, blob } of files) await this.proxy.fileAlloc(name, blob.size, false);
      await prepare(files);
    };
    // The engine reads these parameters, and wllama does not pass them on.
    const { n_ctx_checkpoints, use_mmap } = params;
    const act = this.proxy.wllamaAction.bind(this.proxy);
    this.proxy.wllamaAction = (/** @type {string} */ name, /** @type {object} */ body) =>
      act(name, name === "load" ? { ...body, n_ctx_checkpoints, use_mmap } : body);
    // A plain Blob has no name, so wllama keeps our order of shards.
    const unnamed = blobs.map((blob) => Object.assign(blob.slice(), { handle: handleOf(blob) }));
    await wllama.loadModel(unnamed, params);
    return wllama.getLoadedContextInfo();
  }

  end() {
    this.isOver = true;
    this.proxy?.wllamaExit();
    this.#siblings.end();
  }

  /** wllama starts its worker only deep inside `loadModel`. So it is given a file that is no
   * model, and is left waiting once the worker runs. @param {Shape} shape */
  async #start({ compat, kernels, threads, gpu }) {
    const [{ Wllama }, script] = await Promise.all([
      import(new URL("runtime/wllama/index.js", site).href),
      keptScripts.get(compat) ?? workerCode(compat),
    ]);
    keptScripts.set(compat, script);
    const spareCores = gpu ? 0 : threads - 1;
    const [lifeline, keepsCode] = [this.#lifeline, IS_CHROMIUM && kernels];
    const config = JSON.stringify({ kernels, spareCores, lifeline, keepsCode });
    const jsPath = { code: `self.llamatabConfig = ${config};\n${script}` };
    const wasmPath = new URL(`${folderOf(compat)}/wllama.wasm`, site).href;
    // wllama's own cache is not used, and would throw where storage is missing.
    const settings = { logger: this.#logger(), cacheManager: {} };
    /** @param {(made: any) => unknown} choose */
    const make = (choose) => {
      const wllama = new Wllama({ default: wasmPath }, settings);
      wllama.getWorkerResources = () => ({ wasmPath, jsPath, compat });
      /** @type {unknown} */ let proxy;
      const set = (/** @type {unknown} */ made) => {
        proxy = choose(made);
      };
      return Object.defineProperty(wllama, "proxy", { get: () => proxy, set });
    };
    await new Promise((resolve, reject) => {
      const params = { n_threads: threads, n_gpu_layers: Number(gpu) };
      make((made) => this.#adopt(made, resolve, reject))
        .loadModel([new Blob(["none"])], params)
        .catch(reject);
    });
    return make;
  }

  /** @param {any} proxy @param {(value: unknown) => void} onStart
   * @param {(error: unknown) => void} onFailure */
  #adopt(proxy, onStart, onFailure) {
    proxy.useAsyncFile = false; // hooks/files.js reads without suspending
    const moduleInit = proxy.moduleInit.bind(proxy);
    proxy.moduleInit = () => new Promise(() => moduleInit([]).then(onStart, onFailure));
    const onError = (/** @type {ErrorEvent} */ event) => {
      event.preventDefault();
      this.owner.end(event.message || "its worker failed");
    };
    let worker = /** @type {Worker | undefined} */ (undefined);
    Object.defineProperty(proxy, "worker", {
      get: () => worker,
      set: (/** @type {Worker | undefined} */ made) => {
        worker = made;
        if (!made) return;
        if (this.isOver) this.end();
        this.#siblings.joinTo(made, proxy.nbThread, onError);
        made.addEventListener("message", ({ data }) => {
          if (data.llamatab === "code") keptCode.set(proxy.resources.compat, data.value);
          else if (data.llamatab !== "alive") this.owner.receive(data);
          else navigator.locks.request(this.#lifeline, () => this.owner.end("its worker ended"));
        });
        made.addEventListener("error", onError);
      },
    });
    this.proxy = proxy;
    return proxy;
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
