// Owns the Python worker: starts it, talks to it, and gets it back when user code will not yield.

import { nameTab } from "./departure.js";

const SIGINT = 2;
const PATIENCE_MS = 250;
// A signal spares the loaded model, so it gets longer to work before a restart takes over.
const RESTART_MS = { withSignal: 4000, withoutSignal: 1500 };

/**
 * @typedef {object} Listener
 * @property {(commands: any[], data: any) => void} commands
 * @property {(reason: string) => void} failure
 * @property {() => void} restart
 */

export class Python {
  /** @type {Map<number, PromiseWithResolvers<unknown>>} */
  #calls = new Map();
  #callCount = 0;
  /** @type {Int32Array | undefined} */
  #interrupt;
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #watchdog;
  #ready = false;
  /** @type {Error | undefined} */
  #failure;
  /** @type {Worker | undefined} */
  #worker;
  /** @type {object[]} */
  #backlog = [];
  #listener;
  #tab = nameTab();

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
  }

  start() {
    this.#ready = false;
    this.#worker = new Worker(new URL("../app-worker.js", import.meta.url), {
      type: "module",
      name: JSON.stringify({ tab: this.#tab, route: location.hash }),
    });
    this.#worker.onmessage = ({ data }) => this.#receive(data);
    this.#worker.onerror = (event) => {
      if (!this.#ready) this.fail(event.message ?? "A file of the app could not be fetched.");
    };
    for (const message of this.#backlog.splice(0)) this.#worker.postMessage(message);
  }

  /** @param {string} reason why Python cannot run at all */
  fail(reason) {
    this.#failure = new Error(reason);
    this.#rejectCalls(this.#failure);
    this.#listener.failure(reason);
  }

  /**
   * @param {object} event
   * @param {File[]} [files]
   */
  send(event, files = []) {
    this.#post({ event: JSON.stringify(event), files });
  }

  /**
   * @param {string} source
   * @returns {Promise<unknown>} the value of the last expression
   */
  run(source) {
    if (this.#failure) return Promise.reject(this.#failure);
    const call = Promise.withResolvers();
    this.#calls.set(++this.#callCount, call);
    this.#post({ id: this.#callCount, source: String(source) });
    return call.promise;
  }

  /** Signal the worker until it answers a ping, and replace it if it never does. */
  insist() {
    if (this.#watchdog || !this.#ready) return;
    const limit = this.#interrupt ? RESTART_MS.withSignal : RESTART_MS.withoutSignal;
    const deadline = performance.now() + limit;
    this.#post({ ping: true });
    this.#watchdog = setInterval(() => {
      if (performance.now() > deadline) this.#restart();
      else if (this.#interrupt) Atomics.store(this.#interrupt, 0, SIGINT);
    }, PATIENCE_MS);
  }

  /** @param {object} message */
  #post(message) {
    if (this.#worker) this.#worker.postMessage(message);
    else this.#backlog.push(message);
  }

  /** @param {any} message */
  #receive(message) {
    if (message.commands) this.#listener.commands(JSON.parse(message.commands), message.data);
    else if (message.pong) this.#standDown();
    else if (message.interrupt) this.#interrupt = message.interrupt;
    else if (message.ready) this.#ready = true;
    else if (message.failure) this.fail(message.failure);
    else if (message.outcome) {
      const { value, error } = JSON.parse(message.outcome);
      const call = this.#calls.get(message.id);
      this.#calls.delete(message.id);
      if (error) call?.reject(new Error(error));
      else call?.resolve(value);
    }
  }

  #standDown() {
    clearInterval(this.#watchdog);
    this.#watchdog = undefined;
    if (this.#interrupt) Atomics.store(this.#interrupt, 0, 0);
  }

  #restart() {
    this.#standDown();
    this.#worker?.terminate();
    this.#rejectCalls(new Error("Python was restarted because it did not answer Stop."));
    this.start();
    this.#listener.restart();
  }

  /** @param {Error} error */
  #rejectCalls(error) {
    for (const call of this.#calls.values()) call.reject(error);
    this.#calls.clear();
  }
}
