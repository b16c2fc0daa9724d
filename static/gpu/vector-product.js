// Shaders that multiply Q4_K and Q6_K weights by one token, which is most of a Q4_K_M's decoding.
// They stand in for llama.cpp's, with the same bindings and grid: a workgroup makes four outputs.
// Each thread takes 32 weights of all four rows at once, so that its loads overlap.
//
// The input is llama.cpp's Q8_1: nine words for 32 values, of which the first begins with their step.

const VECTOR_THREADS = 128;

/**
 * `inputs` reads what thread `part` (0 to 7) needs of the input's `block` of 256.
 * `row` sets `term` to its share of the product with the weights' block `at`.
 * @type {Record<string, {word: string, helpers: string, inputs: string, row: string}>}
 */
const VECTOR_TYPES = {
  q4_K: {
    word: "vec4<u32>",
    helpers: `
      fn sixteen(at: u32) -> vec4<u32> {
        return vec4(input[at], input[at + 1u], input[at + 2u], input[at + 3u]);
      }
      fn dot16(a: vec4<u32>, b: vec4<u32>) -> f32 { return f32(dot(dots(a, b), vec4(1))); }
      fn two_bytes(word: u32) -> vec2<f32> { return vec2(f32(word & 0xFFu), f32(word >> 8u)); }`,
    inputs: `
      let first = (block * 8u + (part & 6u)) * 9u;
      let low = sixteen(first + 1u + (part & 1u) * 4u);
      let high = sixteen(first + 10u + (part & 1u) * 4u);
      let steps = vec2(step_of(first), step_of(first + 9u));
      let totals = steps * vec2(dot16(ONES, low), dot16(ONES, high));`,
    // x holds two 6-bit scales, and y their minimums. The last four lie scattered in the header.
    row: `
      let header = weights[at * 9u];
      let quants = weights[at * 9u + 1u + part];
      let packed = header.yzw >> vec3((part & 2u) * 8u);
      let scattered = ((vec2(packed.z) >> vec2(0u, 4u)) & vec2(0x0F0Fu))
        | ((packed.xy >> vec2(2u)) & vec2(0x3030u));
      let pairs = select(packed.xy & vec2(0x3F3Fu), scattered, part >= 4u);
      let sums = vec2(dot16(quants & NIBBLES, low), dot16((quants >> vec4(4u)) & NIBBLES, high));
      let factors = unpack2x16float(header.x);
      term = factors.x * dot(steps * sums, two_bytes(pairs.x))
        - factors.y * dot(totals, two_bytes(pairs.y));`,
  },
  q6_K: {
    word: "u32",
    // A block has 210 bytes, so every other one begins in the middle of a word.
    helpers: `
      fn eight_bytes(at: u32) -> vec2<u32> {
        let words = vec3(weights[at / 4u], weights[at / 4u + 1u], weights[at / 4u + 2u]);
        return select(words.xy, (words.xy >> vec2(16u)) | (words.yz << vec2(16u)), (at & 2u) != 0u);
      }
      fn six_bits(a: u32, b: u32, top: u32) -> vec4<u32> {
        return (vec4(a, b, a >> 4u, b >> 4u) & NIBBLES)
          | (vec4(top << 4u, top << 2u, top, top >> 2u) & vec4(0x30303030u));
      }
      fn across(at: u32) -> vec4<u32> {
        return vec4(input[at], input[at + 9u], input[at + 18u], input[at + 27u]);
      }`,
    inputs: `
      let first = (block * 8u + (part & 4u)) * 9u;
      let left = across(first + 1u + (part & 3u) * 2u);
      let right = across(first + 2u + (part & 3u) * 2u);
      let steps = vec4(
        step_of(first), step_of(first + 9u), step_of(first + 18u), step_of(first + 27u));
      let offsets = 32 * (dots(ONES, left) + dots(ONES, right));`,
    row: `
      let start = at * 210u;
      let own = start + (part & 3u) * 8u;
      let a = eight_bytes(own + (part & 4u) * 16u);
      let b = eight_bytes(own + (part & 4u) * 16u + 32u);
      let tops = eight_bytes(own + 128u + (part & 4u) * 8u);
      let packed = eight_bytes(start + 192u + (part & 4u) * 2u) >> vec2((part & 2u) * 4u);
      let scales = bitcast<vec4<i32>>(packed.xxyy << vec4(24u, 8u, 24u, 8u)) >> vec4(24u);
      let sums = dots(six_bits(a.x, b.x, tops.x), left) + dots(six_bits(a.y, b.y, tops.y), right);
      let factor = unpack2x16float(weights[(start + 208u) / 4u] >> ((start & 2u) * 8u)).x;
      term = factor * dot(vec4<f32>((sums - offsets) * scales), steps);`,
  },
};

/** @param {string} type One of `VECTOR_TYPES`. */
export function vectorProduct(type) {
  const { word, helpers, inputs, row } = VECTOR_TYPES[type];
  const rows = [..."xyzw"].map(
    (r) => `{ let at = starts.${r} + along; ${row} total.${r} += term; }`,
  );
  return `
    enable subgroups;
    requires packed_4x8_integer_dot_product;

    // What llama.cpp binds. Weights are counted in blocks. Dimensions 2 and 3 count matrices, and
    // several of the input's may share one of the weights'.
    struct Shape {
      weights_at: u32, input_at: u32, output_at: u32, rows: u32, columns: u32, depth: u32,
      stride1: u32, input_stride1: u32, stride2: u32, input_stride2: u32,
      stride3: u32, input_stride3: u32, count2: u32, count3: u32, repeat2: u32, repeat3: u32,
    }
    @group(0) @binding(0) var<storage, read_write> weights: array<${word}>;
    @group(0) @binding(1) var<storage, read_write> input: array<u32>;
    @group(0) @binding(2) var<storage, read_write> output: array<f32>;
    @group(0) @binding(3) var<uniform> shape: Shape;

    fn matrices() -> u32 { return shape.count2 * shape.repeat2 * shape.count3 * shape.repeat3; }
    fn weights_of(matrix: u32) -> u32 {
      let wide = shape.count2 * shape.repeat2;
      return shape.weights_at + matrix / wide / shape.repeat3 * shape.stride3
        + matrix % wide / shape.repeat2 * shape.stride2;
    }

    var<workgroup> shares: array<vec4<f32>, ${VECTOR_THREADS / 4}>;

    const ONES = vec4(0x01010101u);
    const NIBBLES = vec4(0x0F0F0F0Fu);
    fn step_of(at: u32) -> f32 { return unpack2x16float(input[at]).x; }
    fn dots(a: vec4<u32>, b: vec4<u32>) -> vec4<i32> {
      return vec4(dot4I8Packed(a.x, b.x), dot4I8Packed(a.y, b.y),
        dot4I8Packed(a.z, b.z), dot4I8Packed(a.w, b.w));
    }
    ${helpers}

    @compute @workgroup_size(${VECTOR_THREADS})
    fn main(
      @builtin(local_invocation_index) thread: u32,
      @builtin(workgroup_id) place: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,
      @builtin(subgroup_id) team: u32, @builtin(num_subgroups) teams: u32,
    ) {
      let groups = (shape.rows + 3u) / 4u;
      let group = place.y * grid.x + place.x;
      let matrix = group / groups;
      if (matrix >= matrices()) { return; }
      let top = group % groups * 4u;
      let blocks = shape.depth / 256u;
      let rows = min(top + vec4(0u, 1u, 2u, 3u), vec4(shape.rows - 1u));
      let starts = weights_of(matrix) + rows * shape.stride1;

      let part = thread % 8u;
      var total = vec4<f32>();
      for (var along = thread / 8u; along < blocks; along += ${VECTOR_THREADS / 8}u) {
        let block = matrix * blocks + along;
        ${inputs}
        var term: f32;
        ${rows.join("\n")}
      }

      total = subgroupAdd(total);
      if (subgroupElect()) { shares[team] = total; }
      workgroupBarrier();
      if (thread < 4u && top + thread < shape.rows) {
        var sum = 0.0;
        for (var each = 0u; each < teams; each++) { sum += shares[each][thread]; }
        output[shape.output_at + matrix * shape.rows + top + thread] = sum;
      }
    }`;
}
