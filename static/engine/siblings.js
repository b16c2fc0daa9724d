// Starts the engine's threads beside its worker, where Emscripten would start them inside it.
//
// Chromium keeps an ended worker until each of its children has reported its own end, and it loses
// a report that comes too soon. The worker then stays for good, and with it the whole model.
// Other browsers keep Emscripten's way, because Safari cannot share memory through a port.

export const IS_CHROMIUM = "userAgentData" in navigator;

export class Siblings {
  /** @type {Worker[]} */ #workers = [];
  #url = "";

  /**
   * Makes the message that starts wllama's worker carry a port to each thread, which
   * hooks/threads.js takes out again.
   * @param {any} proxy wllama's `ProxyToWorker`
   * @param {(event: ErrorEvent) => void} onError
   */
  joinTo(proxy, onError) {
    if (!IS_CHROMIUM || !proxy.nbThread) return;
    const push = proxy.pushTask.bind(proxy);
    proxy.pushTask = (/** @type {any} */ task, /** @type {Transferable[]} */ moved) => {
      if (task.verb !== "module.init" || proxy.exited) return push(task, moved);
      const [script, ...rest] = task.args;
      this.#url = URL.createObjectURL(script);
      const ports = Array.from({ length: proxy.nbThread }, () => this.#start(onError));
      return push({ ...task, args: [{ script, ports }, ...rest] }, ports);
    };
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
    worker.postMessage({}, [port1]);
    this.#workers.push(worker);
    return port2;
  }
}
