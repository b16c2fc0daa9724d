"""Our own shaders, on SwiftShader, beside NumPy."""

import base64

import gguf
import numpy as np
import pytest

from tests.support.weights import random_weights

MULTIPLY = """async ([address, type, operands, shape, outputs]) => {
  const code = (await import(address)).vectorProduct(type);
  const adapter = await navigator.gpu.requestAdapter();
  const device = await adapter.requestDevice({
    requiredFeatures: ["subgroups"],
    requiredLimits: { maxComputeWorkgroupStorageSize: 32768 },
  });
  const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const holding = (values, usage) => {
    const buffer = device.createBuffer({ size: values.byteLength, usage: usage | COPY_DST });
    device.queue.writeBuffer(buffer, 0, values);
    return buffer;
  };
  const output = holding(new Float32Array(outputs), STORAGE | COPY_SRC);
  const copy = holding(new Float32Array(outputs), MAP_READ);
  const buffers = operands.map((text) => Uint8Array.fromBase64(text)).map((bytes) =>
    holding(bytes.subarray(0, bytes.length & ~3), STORAGE));
  buffers.push(output, holding(new Uint32Array(shape), UNIFORM));
  const module = device.createShaderModule({ code });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(10, 8);
  pass.end();
  encoder.copyBufferToBuffer(output, 0, copy, 0, output.size);
  device.queue.submit([encoder.finish()]);
  await copy.mapAsync(GPUMapMode.READ);
  return [...new Float32Array(copy.getMappedRange())];
}"""


def multiply(tab, name, blocks, input_bytes, inputs):
    """Two matrices of 70 rows, which begin at the second block, meet two inputs each."""
    kind, columns = gguf.GGMLQuantizationType[name.upper()], inputs.shape[2]
    weights = random_weights(kind, (2, 70, 256 * blocks), np.random.default_rng(0))
    stored = bytes(gguf.GGML_QUANT_SIZES[kind][1]) + weights.tobytes() + bytes(2)
    depth = 256 * blocks
    strides = [blocks, depth, 70 * blocks, columns * depth, 0, 0]
    shape = [1, 0, 2, 70, columns, depth, *strides, 2, 1, 2, 1]
    expected = np.einsum("mrk,mick->micr", gguf.dequantize(weights, kind), inputs)

    address = f"{tab.host.url}gpu/vector-product.js"
    operands = [base64.b64encode(data).decode() for data in (stored, input_bytes)]
    given = [address, name, operands, shape, expected.size + 4]
    found = tab.page.evaluate(MULTIPLY, given)
    np.testing.assert_allclose(found, np.pad(expected.ravel(), 2), atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("name", ["q4_K", "q6_K"])
def test_a_product_with_one_token(swiftshader, name):
    random = np.random.default_rng(1)
    quants = random.integers(-127, 128, (4, 8 * 17, 32), np.int8)
    steps = random.uniform(0.5, 1, (4, 8 * 17, 1)).astype(np.float16)
    packed = np.dstack([steps.view(np.int8), np.zeros_like(steps).view(np.int8), quants])
    inputs = (quants * steps.astype(np.float64)).reshape(2, 2, 1, -1)
    multiply(swiftshader, name, 17, packed.tobytes(), inputs)
