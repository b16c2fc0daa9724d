// Carries Python's calls to the engine's worker, one at a time.

import { borrowUntilIdle, coreWanted } from "./borrowed-core.js";
import { Bursts } from "./bursts.js";
import { launchFor } from "./head-start.js";
import { Editor, SharedScores } from "./scores.js";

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

/** wllama also rejects with plain text. @param {unknown} error */
function throwAsError(error) {
  throw error instanceof Error ? error : new Error(String(error));
}

export class Bridge {
  /** @type {import("./launch.js").Launch | undefined} */ #launch;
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
  #listener;
  /** Why the engine is gone; empty while it runs. */
  ended = "";

  /** @param {(event: string, value: any) => void} listener */
  constructor(listener) {
    this.#listener = listener;
  }

  /** The engine's worker, for tests that end it. @returns {Worker} */
  get worker() {
    return this.#launch?.proxy.worker;
  }

  /**
   * Resolves to wllama's description of the loaded model, as JSON.
   * @param {Blob[]} blobs the shards, then any projector
   * @param {Record<string, Blob>} extras further files, by their names under /models
   * @param {any} params wllama's load parameters
   * @param {import("./hooks.js").Config & {compat: boolean}} config
   */
  load(blobs, extras, params, config) {
    return this.#inTurn(async () => {
      const shape = { ...config, threads: params.n_threads, gpu: params.n_gpu_layers !== 0 };
      const { launch, early } = launchFor(shape);
      this.#launch = launch;
      launch.owner = { receive: (data) => this.#receive(data), end: (why) => this.end(why) };
      const loaded = await launch.load(blobs, extras, params, async (files) => {
        await this.#ask("configure", config);
        await this.#ask("beginLoad", files);
      });
      await this.#ask("endLoad");
      return JSON.stringify({ ...loaded, early });
    });
  }

  /** Puts a request into a slot. Resolves to wllama's answer and the prompt's tokens, as JSON.
   * @param {number} slot @param {string} plan JSON: see hooks/request.js
   * @param {string} action wllama's @param {string} body JSON @param {Uint8Array[]} files */
  post(slot, plan, action, body, files) {
    return this.#inTurn(async () => {
      this.takeLog();
      await this.#ask("open", { slot, plan: JSON.parse(plan) });
      const answer = await this.#launch?.proxy.wllamaAction(action, { ...JSON.parse(body), files });
      return JSON.stringify({ ...answer, ...(await this.#ask("launch", slot)) });
    });
  }

  /** @param {number} id */
  cancel(id) {
    const body = { _name: "cncl_req", req_id: id };
    return this.#inTurn(() => this.#launch?.proxy.wllamaAction("cancel", body));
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
    return this.#launch?.proxy.wllamaAction("get_result", { _name: "gres_req", req_id: id });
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
    return JSON.stringify(this.#launch?.log.splice(0) ?? []);
  }

  /** Ends the worker and fails every call that waits. @param {string} reason */
  end(reason) {
    this.ended ||= reason;
    this.#fail?.(new Error(this.ended));
    this.#shared?.close();
    this.#launch?.end();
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

  /** @param {any} message */
  #receive({ llamatab: event, value, number, verb, args }) {
    if (this.ended) return;
    borrowUntilIdle();
    if (verb === "signal.abort" && args[0] === "abort") this.end(`it aborted: ${args[1]}`);
    else if (event === "answer") this.#asked?.resolve(value);
    else if (event === "failure") this.#asked?.reject(new Error(value));
    else if (event === "fatal") this.end(value);
    else if (event === "scores") this.#editScores(value);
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
}
