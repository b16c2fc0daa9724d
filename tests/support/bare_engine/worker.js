// The prepared engine with no model: computes single ggml operations on tensors that it is sent.

const THREADS = 3;
const F32 = 0;
let plugin;

/**
 * Each tensor is {type, shape, strides?, data: base64}, with shape and strides in ggml's order.
 * One that `isWeights` has been through a product already, and `asView` then gives a view of it.
 */
function makeTensor(context, { type, shape, strides, data, isWeights, asView }) {
  const { stock, kernels, memory, is64 } = plugin;
  const tensor = stock.ggml_new_tensor_4d(context, type, ...shape.map(BigInt));
  new Uint8Array(memory.buffer).set(
    Uint8Array.fromBase64(data),
    Number(kernels.tensor_data(tensor)),
  );
  if (strides && is64) {
    new BigUint64Array(memory.buffer, Number(tensor) + 48).set(strides.map(BigInt));
  } else if (strides) new Uint32Array(memory.buffer, tensor + 40).set(strides);
  if (isWeights) {
    kernels.mark_as_weights(tensor);
    const column = stock.ggml_new_tensor_4d(context, F32, ...shape.with(1, 1).map(BigInt));
    kernels.evaluate(context, stock.ggml_mul_mat(context, tensor, column), 1);
  }
  if (!asView) return tensor;
  return stock.ggml_reshape_2d(context, tensor, BigInt(shape[0]), BigInt(shape[1]));
}

function makeContext(bytes) {
  const { stock, memory, is64 } = plugin;
  const params = stock.malloc(is64 ? 24n : 24);
  new Uint32Array(memory.buffer, Number(params), 6).set([bytes, 0, 0, 0, 0, 0]);
  const context = stock.ggml_init(params);
  stock.free(params);
  return context;
}

const commands = {
  start({ folder, config }) {
    const absolute = (name) => new URL(folder + name, self.location).pathname;
    return new Promise((resolve) => {
      self.llamatabConfig = config;
      self.llamatabEngineReady = (ready) => {
        plugin = ready;
        // Never touched, so it costs nothing, and every tensor's address then needs over 32 bits.
        if (plugin.is64 && !plugin.stock.malloc(4n << 30n)) throw new Error("The heap is small.");
        resolve(plugin.report());
      };
      self.Module = {
        noInitialRun: true,
        locateFile: absolute,
        mainScriptUrlOrBlob: absolute("plugin.js"),
        pthreadPoolSize: THREADS - 1,
      };
      importScripts(absolute("plugin.js"));
    });
  },

  async compute({ operation, tensors, numbers, count, threads, prefer16Bit }) {
    const { stock, kernels, memory, is64 } = plugin;
    // Threads go back to Emscripten's pool by a message.
    while (self.PThread.runningWorkers.length) await new Promise((next) => setTimeout(next));
    const context = makeContext(32 << 20);
    const none = is64 ? 0n : 0;
    const repackedBefore = plugin.report().repacked;
    const inputs = tensors.map((tensor) => (tensor ? makeTensor(context, tensor) : none));
    const result = (stock[operation] ?? kernels[operation])(context, ...inputs, ...numbers);
    const output = () =>
      new Float32Array(memory.buffer, Number(kernels.tensor_data(result)), count);
    output().fill(Number.NaN);
    const before = plugin.report().operations;
    kernels.choose_dot(prefer16Bit);
    kernels.evaluate(context, result, threads);
    const data = new Uint8Array(output().slice().buffer).toBase64();
    stock.ggml_free(context);
    const { operations, repacked } = plugin.report();
    return { data, ours: operations > before, repacked: repacked > repackedBefore };
  },

  /** A tensor's bytes, as the engine reads them outside a graph. */
  read(tensor) {
    const { stock, kernels, memory, is64 } = plugin;
    const word = is64 ? BigInt : Number;
    const context = makeContext(32 << 20);
    const size = Uint8Array.fromBase64(tensor.data).length;
    const out = stock.malloc(word(size));
    kernels.read_tensor(word(0), makeTensor(context, tensor), out, word(0), word(size));
    const data = new Uint8Array(memory.buffer, Number(out), size).slice().toBase64();
    stock.free(out);
    stock.ggml_free(context);
    return data;
  },
};

self.onmessage = async ({ data: [command, argument] }) => {
  try {
    self.postMessage({ value: await commands[command](argument) });
  } catch (error) {
    self.postMessage({ error: error.stack });
  }
};
