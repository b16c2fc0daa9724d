// Lets Emscripten use the threads that ../siblings.js started, by giving it ports for workers.

export const isThread = self.name.startsWith("em-pthread");

/** In the engine's worker, all of its threads. @type {(Worker | MessagePort)[]} */
export const threads = [];

/** @param {MessagePort} port */
function speakThrough(port) {
  self.postMessage("running");
  self.postMessage = (message) => port.postMessage(message);
  port.onmessage = ({ data }) => self.dispatchEvent(new MessageEvent("message", { data }));
}

/** @param {any} settings what wllama gives Emscripten */
function adoptThreads(settings) {
  const { script = settings.mainScriptUrlOrBlob, ports = [] } = settings.mainScriptUrlOrBlob;
  settings.mainScriptUrlOrBlob = script;
  self.Worker = new Proxy(Worker, {
    construct(Child, [url, options]) {
      const port = ports.shift();
      // A sibling ends when the engine does.
      const thread = port ? Object.assign(port, { terminate() {} }) : new Child(url, options);
      threads.push(thread);
      return thread;
    },
  });
}

if (isThread) self.addEventListener("message", ({ ports }) => ports.forEach(speakThrough));
else adoptThreads(/** @type {any} */ (self).llamatabEmscripten);
