// Starts the engine's threads beside its worker, where Emscripten would start them inside it.
//
// Chromium keeps an ended worker until each of its children has reported its own end, and it loses
// a report that comes too soon. The worker then stays for good, and with it the whole model.
// Other browsers keep Emscripten's way, because Safari cannot share memory through a port.

export const IS_CHROMIUM = "userAgentData" in navigator;

export class Siblings {
  /** @type {Worker[]} */ #workers = [];
  /** @type {Promise<unknown>[]} */ #greetings = [];
  #url = "";

  /**
   * Makes the first message to wllama's worker, which starts it, carry a port to each thread.
   * hooks/threads.js takes them out again. wllama's own way to move things is not used, because it
   * moves nothing when the user agent names an iPhone.
   * @param {Worker} worker @param {number} count
   * @param {(event: ErrorEvent) => void} onError
   */
  joinTo(worker, count, onError) {
    if (!IS_CHROMIUM || !count) return;
    worker.postMessage = ({ args: [script, ...rest], ...task }) => {
      Reflect.deleteProperty(worker, "postMessage");
      this.#url = URL.createObjectURL(script);
      const ports = Array.from({ length: count }, () => this.#start(onError));
      worker.postMessage({ ...task, args: [{ script, ports }, ...rest] }, ports);
    };
  }

  /** Until a new worker runs, it depends on the thread that made it. */
  running() {
    return Promise.all(this.#greetings);
  }

  end() {
    for (const worker of this.#workers) worker.terminate();
    URL.revokeObjectURL(this.#url);
  }

  /** @param {(event: ErrorEvent) => void} onError */
  #start(onError) {
    const worker = new Worker(this.#url, { name: "em-pthread" });
    const { port1, port2 } = new MessageChannel();
    worker.onerror = onError;
    this.#greetings.push(new Promise((resolve) => worker.addEventListener("message", resolve)));
    worker.postMessage({}, [port1]);
    this.#workers.push(worker);
    return port2;
  }
}
