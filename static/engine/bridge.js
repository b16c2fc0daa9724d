// Starts wllama with our plug-in and carries calls to its worker, one at a time.

import { borrowUntilIdle, coreWanted } from "./borrowed-core.js";
import { Bursts } from "./bursts.js";
import { Editor, SharedScores } from "./scores.js";

const site = new URL("../", import.meta.url);
const LOG_LINES = 600;
// The scripts that run in the engine's worker, ahead of the plug-in. They share one scope.
const HOOKS = "drafts files handover heap key-order lanes request sampling server state text";
const GPU = "device nudge operands thrift tile-product vector-product";
const WORKER_SCRIPTS = [
  ...GPU.split(" ").map((name) => `gpu/${name}.js`),
  ...HOOKS.split(" ").map((name) => `engine/hooks/${name}.js`),
  "engine/hooks.js",
];

/** What decides between the two builds, and how processors reach the engine. */
export function features() {
  let memory64 = true;
  try {
    new WebAssembly.Memory(/** @type {any} */ ({ address: "i64", initial: 1n }));
  } catch {
    memory64 = false;
  }
  return {
    memory64,
    jspi: "Suspending" in WebAssembly,
    // WebKitGTK calls a page isolated and still withholds shared memory.
    isolated: self.crossOriginIsolated && "SharedArrayBuffer" in self,
    cores: navigator.hardwareConcurrency || 1,
  };
}

/** @param {string} path */
async function fetchText(path) {
  const response = await fetch(new URL(path, site));
  if (!response.ok) throw new Error(`${path} answered HTTP ${response.status}`);
  return response.text();
}

const folderOf = (/** @type {boolean} */ compat) => `runtime/wllama${compat ? "-compat" : ""}`;

/** The code that wllama's worker and its threads run. @param {boolean} compat */
export async function workerCode(compat) {
  const [plugin, ...modules] = await Promise.all(
    [`${folderOf(compat)}/plugin.js`, ...WORKER_SCRIPTS].map(fetchText),
  );
  const ours = modules.join("\n").replace(/^import [^;]+;$|^export /gm, "");
  // The glue reads files through a function of this name, and finds ours before wllama's.
  const reader = "var _wllama_js_file_read = (...values) => self.llamatabReadFile(...values);";
  return `(() => {\n"use strict";\n${ours}\n})();\n${reader}\n${plugin}`;
}

/** storage/client.js notes on each stored file where it came from. @param {any} blob */
const handleOf = (blob) => blob.handle;

/** wllama also rejects with plain text. @param {unknown} error */
function throwAsError(error) {
  throw error instanceof Error ? error : new Error(String(error));
}

export class Bridge {
  /** @type {any} */ #wllama;
  /** @type {Promise<unknown>} */ #queue = Promise.resolve();
  /** @type {Promise<unknown> | undefined} The call before the steps that end the queue. */
  #beforeSteps;
  /** @type {((error: Error) => void) | undefined} Fails the call that is under way. */
  #fail;
  /** @type {PromiseWithResolvers<any> | undefined} The command that is under way. */
  #asked;
  /** @type {SharedScores | undefined} */ #shared;
  /** @type {Editor | undefined} */ #editor;
  /** @type {Bursts | undefined} */ #bursts;
  /** @type {[string, string][]} */ #log = [];
  #lifeline = `llamatab-engine-${Math.random()}`;
  #listener;
  /** Why the engine is gone; empty while it runs. */
  ended = "";

  /** @param {(event: string, value: any) => void} listener */
  constructor(listener) {
    this.#listener = listener;
  }

  /** The engine's worker, for tests that end it. @returns {Worker} */
  get worker() {
    return this.#wllama.proxy.worker;
  }

  /**
   * Resolves to wllama's description of the loaded model, as JSON.
   * @param {Blob[]} blobs the shards, then any projector
   * @param {Record<string, Blob>} extras further files, by their names under /models
   * @param {object} params wllama's load parameters
   * @param {{compat: boolean}} build with the `Config` of hooks.js
   */
  load(blobs, extras, params, { compat, ...build }) {
    return this.#inTurn(async () => {
      const [{ Wllama }, script] = await Promise.all([
        import(new URL("runtime/wllama/index.js", site).href),
        workerCode(compat),
      ]);
      if (this.ended) return undefined;
      const config = { ...build, baseUrl: site.href, lifeline: this.#lifeline };
      const code = `self.llamatabConfig = ${JSON.stringify(config)};\n${script}`;
      const wasmPath = new URL(`${folderOf(compat)}/wllama.wasm`, site).href;
      // wllama's own cache is not used, and would throw where storage is missing.
      const settings = { logger: this.#logger(), cacheManager: {} };
      const wllama = new Wllama({ default: wasmPath }, settings);
      wllama.getWorkerResources = () => ({ wasmPath, jsPath: { code }, compat });
      // A plain Blob has no name, so wllama keeps our order of shards.
      const unnamed = blobs.map((blob) => Object.assign(blob.slice(), { handle: handleOf(blob) }));
      // wllama makes its worker and files deep inside loadModel; this is the only way in.
      /** @type {any} */ let proxy;
      const set = (/** @type {any} */ made) => {
        proxy = made;
        if (made) this.#adopt(made, extras, params);
      };
      Object.defineProperty(wllama, "proxy", { get: () => proxy, set });
      this.#wllama = wllama;
      await wllama.loadModel(unnamed, params);
      await this.#ask("endLoad");
      return JSON.stringify(wllama.getLoadedContextInfo());
    });
  }

  /** Puts a request into a slot. Resolves to wllama's answer and the prompt's tokens, as JSON.
   * @param {number} slot @param {string} plan JSON: see hooks/request.js
   * @param {string} action wllama's @param {string} body JSON @param {Uint8Array[]} files */
  post(slot, plan, action, body, files) {
    return this.#inTurn(async () => {
      this.#log.length = 0;
      await this.#ask("open", { slot, plan: JSON.parse(plan) });
      const answer = await this.#wllama.proxy.wllamaAction(action, { ...JSON.parse(body), files });
      return JSON.stringify({ ...answer, ...(await this.#ask("launch", slot)) });
    });
  }

  /** @param {number} id */
  cancel(id) {
    const body = { _name: "cncl_req", req_id: id };
    return this.#inTurn(() => this.#wllama.proxy.wllamaAction("cancel", body));
  }

  /** Evaluates one batch or token of a request, and resolves to wllama's answer, as JSON.
   * @param {number} id */
  async step(id) {
    return JSON.stringify(await this.#step(id));
  }

  /** Goes on with a request until `endBursts`, and keeps its "token" events for the bursts.
   * @param {number} id @param {number} ms between bursts */
  beginBursts(id, ms) {
    this.#bursts = new Bursts(() => this.#step(id), ms);
    return this.#bursts;
  }

  endBursts() {
    this.#bursts?.stop();
    this.#bursts = undefined;
  }

  /** Steps in a row wait inside the worker, which then goes from one to the next without a pause.
   * @param {number} id */
  #step(id) {
    this.#beforeSteps ??= this.#queue;
    const result = this.#beforeSteps.then(async () => {
      if (this.ended) throw new Error(this.ended);
      return this.#fetchResult(id).catch(throwAsError);
    });
    this.#queue = result.catch(() => {});
    return result;
  }

  /** One of the commands in hooks.js. @param {string} name @param {unknown} value */
  command(name, value) {
    return this.#inTurn(() => this.#ask(name, value));
  }

  /** The result that a side request has waiting, as JSON. @param {number} slot @param {number} id */
  read(slot, id) {
    return this.#inTurn(async () => {
      const [, result] = await Promise.all([this.#ask("willRead", slot), this.#fetchResult(id)]);
      return JSON.stringify(result);
    });
  }

  /** @param {string} name @param {unknown} [value] */
  #ask(name, value) {
    this.#asked = Promise.withResolvers();
    this.worker.postMessage({ llamatab: name, value });
    return this.#asked.promise;
  }

  /** @param {number} id */
  #fetchResult(id) {
    return this.#wllama.proxy.wllamaAction("get_result", { _name: "gres_req", req_id: id });
  }

  /** Sets up the memory that logits travel through.
   * @param {number} size of the vocabulary @param {number} threads the engine's */
  share(size, threads) {
    const { cores } = features();
    const flag = threads >= cores && cores > 1 ? coreWanted() : undefined;
    this.#shared = new SharedScores(size, () => this.#editor);
    const hasCore = threads < cores || Boolean(flag);
    return this.command("share", { ...this.#shared.ends, hasCore, coreWanted: flag });
  }

  /** Takes the parts of an `Editor`, or none. @param {any} parts */
  editScoresWith(...parts) {
    this.#editor = parts.length ? new Editor(parts) : undefined;
  }

  /** The lines logged since the last call, as JSON pairs of level and text. */
  takeLog() {
    return JSON.stringify(this.#log.splice(0));
  }

  /** Ends the worker and fails every call that waits. @param {string} reason */
  end(reason) {
    this.ended ||= reason;
    this.#fail?.(new Error(this.ended));
    this.#shared?.close();
    this.#wllama?.proxy?.wllamaExit();
    this.#wllama = undefined;
  }

  /** Calls must not overlap: the engine may be suspended in the middle of one.
   * @param {() => Promise<unknown>} run */
  #inTurn(run) {
    this.#beforeSteps = undefined;
    const result = this.#queue.then(
      () =>
        new Promise((resolve, reject) => {
          if (this.ended) throw new Error(this.ended);
          this.#fail = reject;
          run().catch(throwAsError).then(resolve, reject);
        }),
    );
    this.#queue = result.catch(() => {});
    return result;
  }

  /** @param {any} proxy @param {Record<string, Blob>} extras @param {any} params */
  #adopt(proxy, extras, { n_ctx_checkpoints }) {
    // The engine reads this parameter, and wllama does not pass it on.
    const act = proxy.wllamaAction.bind(proxy);
    proxy.wllamaAction = (/** @type {string} */ name, /** @type {object} */ body) =>
      act(name, name === "load" ? { ...body, n_ctx_checkpoints } : body);
    const moduleInit = proxy.moduleInit.bind(proxy);
    let worker = /** @type {Worker | undefined} */ (undefined);
    Object.defineProperty(proxy, "worker", {
      get: () => worker,
      set: (/** @type {Worker | undefined} */ made) => {
        worker = made;
        if (this.ended) made?.terminate();
        made?.addEventListener("message", ({ data }) => this.#receive(data));
        made?.addEventListener("error", (event) => {
          event.preventDefault();
          this.end(event.message || "its worker failed");
        });
      },
    });
    const more = Object.entries(extras).map(([name, blob]) => ({ name, blob }));
    proxy.moduleInit = async (/** @type {typeof more} */ named) => {
      const files = [...named, ...more];
      await moduleInit(files);
      await this.#ask(
        "beginLoad",
        files.map((file) => ({ ...file, handle: handleOf(file.blob) })),
      );
    };
  }

  /** @param {any} message */
  #receive({ llamatab: event, value, number, verb, args }) {
    if (this.ended) return;
    borrowUntilIdle();
    if (verb === "signal.abort" && args[0] === "abort") this.end(`it aborted: ${args[1]}`);
    else if (event === "answer") this.#asked?.resolve(value);
    else if (event === "failure") this.#asked?.reject(new Error(value));
    else if (event === "fatal") this.end(value);
    else if (event === "alive") {
      navigator.locks.request(this.#lifeline, () => this.end("its worker ended"));
    } else if (event === "scores") this.#editScores(value);
    else if (event === "token" && this.#bursts) this.#bursts.tokens.push(value);
    else if (event) this.#listener(event, value);
    if (event && !this.ended) this.#shared?.heard(number);
  }

  /** Where there is no shared buffer. @param {Int32Array} copy */
  #editScores(copy) {
    try {
      this.#editor?.run(copy);
    } finally {
      this.worker.postMessage({ llamatab: "scores", value: copy }, [copy.buffer]);
    }
  }

  #logger() {
    const log = this.#log;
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
