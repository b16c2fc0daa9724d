// Firefox notices that GPU work has finished only every 100 ms, or when more is submitted.
// llama.cpp waits about twenty times a token, so while anything waits we submit empty lists.
// This runs beside web-llm, and in llama.cpp's worker.

if (navigator.userAgent.includes("Firefox") && "GPUDevice" in self) {
  const { GPUBuffer, GPUDevice, GPUQueue } = /** @type {any} */ (self);
  const { createBuffer } = GPUDevice.prototype;
  const { mapAsync } = GPUBuffer.prototype;
  const { onSubmittedWorkDone } = GPUQueue.prototype;
  /** @type {WeakMap<object, any>} */
  const queueOfBuffer = new WeakMap();

  /** @param {any} queue @param {Promise<unknown>} wait */
  const nudgeUntil = (queue, wait) => {
    const nudge = () => queue?.submit([]);
    const timer = setInterval(nudge, 1);
    nudge();
    return wait.finally(() => clearInterval(timer));
  };

  GPUDevice.prototype.createBuffer = function (/** @type {unknown} */ descriptor) {
    const buffer = createBuffer.call(this, descriptor);
    queueOfBuffer.set(buffer, this.queue);
    return buffer;
  };
  GPUBuffer.prototype.mapAsync = function (/** @type {unknown[]} */ ...range) {
    return nudgeUntil(queueOfBuffer.get(this), mapAsync.apply(this, range));
  };
  GPUQueue.prototype.onSubmittedWorkDone = function () {
    return nudgeUntil(this, onSubmittedWorkDone.call(this));
  };
}
