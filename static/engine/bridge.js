// Carries Python's calls to the engine's worker, one at a time.

import { borrowUntilIdle, coreWanted } from "./borrowed-core.js";
import { Bursts } from "./bursts.js";
import { Launch } from "./launch.js";
import { Editor, SharedScores } from "./scores.js";

/** @typedef {(event: string, value: any) => void} Listener */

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
  #launch;
  /** @type {Promise<unknown>} */ #queue = Promise.resolve();
  /** @type {Promise<unknown> | undefined} The call before the steps that end the queue. */
  #beforeSteps;
  /** @type {((error: Error) => void) | undefined} Fails the call that is under way. */
  #fail;
  /** @type {PromiseWithResolvers<any>[]} The commands that await their answers, oldest first. */
  #asked = [];
  /** @type {SharedScores | undefined} */ #shared;
  /** @type {Editor | undefined} */ #editor;
  /** @type {Bursts | undefined} */ #bursts;
  /** The events that came before anyone listened. @type {Parameters<Listener>[]} */
  #unheard = [];
  /** @type {Listener} */
  #listener = (...event) => this.#unheard.push(event);
  /** @type {PromiseWithResolvers<void>} */
  #ending = Promise.withResolvers();
  /** Resolves once the engine is gone. */
  over = this.#ending.promise;
  /** Why the engine is gone; empty while it runs. */
  ended = "";
  startedEarly = false;

  /** Begins the load. @param {import("./launch.js").Order} order */
  constructor(order) {
    this.#launch = new Launch(order, {
      receive: (message) => this.#receive(message),
      end: (reason) => this.end(reason),
      prepare: (files) =>
        Promise.all([this.#ask("configure", order.config), this.#ask("beginLoad", files)]),
    });
    this.underWay = this.#launch.underWay;
    /** Resolves to wllama's description of the loaded model, as JSON. */
    this.loaded = this.#inTurn(async () => {
      const description = await this.#launch.load();
      await this.#ask("endLoad");
      return JSON.stringify(description);
    });
  }

  /** @param {Listener} listener hears the hooks' events, those so far among them */
  listen(listener) {
    this.#listener = listener;
    for (const event of this.#unheard.splice(0)) listener(...event);
  }

  /** The engine's worker, for tests that end it. @returns {Worker} */
  get worker() {
    return this.#launch.proxy.worker;
  }

  /** Puts a request into a slot. Resolves to wllama's answer and the prompt's tokens, as JSON.
   * @param {number} slot @param {string} plan JSON: see hooks/request.js
   * @param {string} action wllama's @param {string} body JSON @param {Uint8Array[]} files */
  post(slot, plan, action, body, files) {
    return this.#inTurn(async () => {
      this.takeLog();
      await this.#ask("open", { slot, plan: JSON.parse(plan) });
      const answer = await this.#launch.proxy.wllamaAction(action, { ...JSON.parse(body), files });
      return JSON.stringify({ ...answer, ...(await this.#ask("launch", slot)) });
    });
  }

  /** @param {number} id */
  cancel(id) {
    const body = { _name: "cncl_req", req_id: id };
    return this.#inTurn(() => this.#launch.proxy.wllamaAction("cancel", body));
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
    const answer = Promise.withResolvers();
    this.worker.postMessage({ llamatab: name, value });
    this.#asked.push(answer);
    return answer.promise;
  }

  /** @param {number} id */
  #fetchResult(id) {
    return this.#launch.proxy.wllamaAction("get_result", { _name: "gres_req", req_id: id });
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
    return JSON.stringify(this.#launch.log.splice(0));
  }

  /** Ends the worker and fails every call that waits. @param {string} reason */
  end(reason) {
    this.ended ||= reason;
    this.#fail?.(new Error(this.ended));
    this.#shared?.close();
    this.#launch.end();
    this.#ending.resolve();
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
    else if (event === "answer") this.#asked.shift()?.resolve(value);
    else if (event === "failure") this.#asked.shift()?.reject(new Error(value));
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
