/**
 * WGSL for what llama.cpp binds to any matrix product. Weights are counted in blocks.
 * Dimensions 2 and 3 count matrices, and several of the input's may share one of the weights'.
 * @param {string} weights @param {string} input The types that the two are read as.
 */
export const productOperands = (weights, input) => `
  struct Shape {
    weights_at: u32, input_at: u32, output_at: u32, rows: u32, columns: u32, depth: u32,
    stride1: u32, input_stride1: u32, stride2: u32, input_stride2: u32,
    stride3: u32, input_stride3: u32, count2: u32, count3: u32, repeat2: u32, repeat3: u32,
  }
  @group(0) @binding(0) var<storage, read_write> weights: array<${weights}>;
  @group(0) @binding(1) var<storage, read_write> input: array<${input}>;
  @group(0) @binding(2) var<storage, read_write> output: array<f32>;
  @group(0) @binding(3) var<uniform> shape: Shape;

  fn matrices() -> u32 { return shape.count2 * shape.repeat2 * shape.count3 * shape.repeat3; }
  fn weights_of(matrix: u32) -> u32 {
    let wide = shape.count2 * shape.repeat2;
    return shape.weights_at + matrix / wide / shape.repeat3 * shape.stride3
      + matrix % wide / shape.repeat2 * shape.stride2;
  }`;
