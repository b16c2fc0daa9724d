// Runs in llama.cpp's worker, and takes over the WebGPU device that the engine asks for.

import { spareCalls } from "./thrift.js";
import { vectorProduct } from "./vector-product.js";

/** @param {import("../engine/hooks.js").Engine} engine */
export function addGpu({ config, post }) {
  const adapter = /** @type {any} */ (self).GPUAdapter?.prototype;
  const requestDevice = adapter?.requestDevice;
  if (!requestDevice) return;
  adapter.requestDevice = async function (/** @type {unknown} */ descriptor) {
    const device = await requestDevice.call(this, descriptor);
    device.lost.then((/** @type {any} */ info) =>
      post("fatal", `the GPU device was lost (${info.message || info.reason})`),
    );
    spareCalls(device);
    // Ours have been timed on NVIDIA's alone, and might be slower on another maker's.
    if (config.kernels && this.info?.vendor === "nvidia") useOurShaders(device);
    return device;
  };
}

/** A shader's name comes only with its pipeline, so it is compiled then. @param {any} device */
function useOurShaders(device) {
  const makeModule = device.createShaderModule.bind(device);
  const makePipeline = device.createComputePipeline;
  device.createShaderModule = (/** @type {unknown} */ source) => source;
  device.createComputePipeline = (/** @type {any} */ { label, layout, compute }) => {
    const module = makeModule({ code: fasterShader(label, compute.module.code) });
    return makePipeline({ label, layout, compute: { ...compute, module } });
  };
}

/** @param {string} label @param {string} code llama.cpp's own */
function fasterShader(label, code) {
  const [, vector] = /^mul_mat_vec_(q[46]_K)_f32_sg_reduce$/.exec(label) ?? [];
  const oneColumnOfQ8 = code.includes("array<q8_1>") && code.includes("array<array<f32, 4>, 1>");
  return vector && oneColumnOfQ8 ? vectorProduct(vector) : code;
}
