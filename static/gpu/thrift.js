// Runs in llama.cpp's worker, and spares the GPU the calls that change nothing. Each call goes to
// another process, and together they cost more than a token's shaders do.

/** @param {any} device */
export function spareCalls(device) {
  const { GPUBufferUsage } = /** @type {any} */ (self);
  const { queue } = device;
  const MOST_BIND_GROUPS = 20_000;
  let lastId = 0;

  /** The browser's own method. It is looked up at each call, so that tests can count calls.
   * @param {any} owner @param {string} name @param {unknown[]} args */
  const real = (owner, name, ...args) => Object.getPrototypeOf(owner)[name].apply(owner, args);

  // Each token binds the same buffers to the same shaders as the last one did.
  /** @type {Map<string, unknown>} */
  const bindGroups = new Map();

  device.createComputePipeline = (/** @type {unknown} */ wanted) => {
    const pipeline = real(device, "createComputePipeline", wanted);
    const layout = Object.assign(pipeline.getBindGroupLayout(0), { id: ++lastId });
    return Object.assign(pipeline, { getBindGroupLayout: () => layout });
  };

  device.createBindGroup = (/** @type {any} */ wanted) => {
    let key = `${wanted.layout.id}`;
    for (const { binding, resource } of wanted.entries) {
      key += `,${binding} ${resource.buffer.id} ${resource.offset} ${resource.size}`;
    }
    let group = bindGroups.get(key);
    if (!group) {
      if (bindGroups.size >= MOST_BIND_GROUPS) bindGroups.clear();
      group = real(device, "createBindGroup", wanted);
      bindGroups.set(key, group);
    }
    return group;
  };

  // llama.cpp writes each shader's parameters apart. They are gathered, and sent once a submit.
  /** @type {Set<any>} */
  const unsent = new Set();

  // It also waits for the queue around every copy. The queue keeps its order by itself, and reading
  // a result waits anyway. So a wait is real only when it is the second since work that nobody has
  // read: that keeps a long prompt from running ahead of the GPU, and of Stop.
  /** @type {"idle" | "working" | "asked"} */
  let state = "idle";

  /** A read fails before the device is reported lost, which names the cause. @param {unknown} error */
  async function rethrowAfterLoss(error) {
    await Promise.race([device.lost, new Promise((resolve) => setTimeout(resolve, 1000))]);
    throw error;
  }

  device.createBuffer = (/** @type {any} */ wanted) => {
    const buffer = Object.assign(real(device, "createBuffer", wanted), { id: ++lastId });
    if (wanted.usage & GPUBufferUsage.UNIFORM) buffer.gathered = new Uint8Array(wanted.size);
    buffer.mapAsync = (/** @type {unknown[]} */ ...range) => {
      state = "idle";
      return real(buffer, "mapAsync", ...range).catch(rethrowAfterLoss);
    };
    return buffer;
  };

  /** @param {any} buffer @param {number} at @param {Uint8Array} bytes The glue passes them whole. */
  queue.writeBuffer = (buffer, at, bytes) => {
    if (!buffer.gathered) return real(queue, "writeBuffer", buffer, at, bytes);
    buffer.gathered.set(bytes, at);
    unsent.add(buffer);
  };

  queue.submit = (/** @type {unknown[]} */ commands) => {
    for (const buffer of unsent) real(queue, "writeBuffer", buffer, 0, buffer.gathered);
    unsent.clear();
    if (commands.length) state = "working";
    real(queue, "submit", commands);
  };

  queue.onSubmittedWorkDone = () => {
    const waits = state === "asked";
    state = state === "working" ? "asked" : "idle";
    return waits ? real(queue, "onSubmittedWorkDone") : Promise.resolve();
  };
}
