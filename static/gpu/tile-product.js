// Shaders that multiply Q4_K and Q6_K weights by a batch, which is most of a Q4_K_M's prefill.
// A workgroup makes 64 by 64 outputs. llama.cpp starts one for every 32 by 32, and the rest return.

import { productOperands } from "./operands.js";

/**
 * The body of a function that unpacks weights `4 * i` to `4 * i + 3` of the `run` of 32 in a `block`.
 * @type {Record<string, string>}
 */
const TILE_TYPES = {
  q4_K: `
    let at = block * 144u;
    let factors = unpack2x16float(weights[at / 4u]);
    let plain = vec2(byte(at + 4u + run % 4u), byte(at + 8u + run % 4u));
    let low = byte(at + 12u + run % 4u);
    let scattered = vec2(low & 15u, low >> 4u) | ((plain >> vec2(6u)) << vec2(4u));
    let scaled = factors * vec2<f32>(select(plain & vec2(63u), scattered, run >= 4u));
    let quants = (weights[at / 4u + 4u + run / 2u * 8u + i] >> (run % 2u * 4u)) & 0x0F0F0F0Fu;
    return scaled.x * vec4<f32>(unpack4xU8(quants)) - scaled.y;`,
  q6_K: `
    let at = block * 210u;
    let low = word(at + run / 4u * 64u + run % 2u * 32u + i * 4u) >> ((run & 2u) * 2u);
    let high = word(at + 128u + run / 4u * 32u + i * 4u) >> (run % 4u * 2u);
    let quants = (low & 0x0F0F0F0Fu) | ((high & 0x03030303u) << 4u);
    let scale = bitcast<i32>(byte(at + 192u + run * 2u + i / 4u) << 24u) >> 24u;
    let factor = unpack2x16float(weights[(at + 208u) / 4u] >> ((at & 2u) * 8u)).x;
    return factor * f32(scale) * (vec4<f32>(unpack4xU8(quants)) - 32.0);`,
};

/** Browsers guard every loop in a way that keeps drivers from unrolling it.
 * @param {number} count @param {(index: number) => string} line */
const unrolled = (count, line) => Array.from({ length: count }, (_, i) => line(i)).join("\n");

/** @param {string} type One of `TILE_TYPES`. */
export function tileProduct(type) {
  const addFour = (/** @type {number} */ i) => `{
    let by_row = mat4x4(${unrolled(4, (row) => `left[(down + ${16 * row}u) * 9u + ${i}u],`)});
    let m = transpose(by_row);
    ${unrolled(4, (c) => `sums[${c}] = add(sums[${c}], m, right[(across + ${16 * c}u) * 9u + ${i}u]);`)}
  }`;
  return `
    ${productOperands("u32", "f32")}
    // 32 values of 64 rows and of 64 columns. A ninth vector after each eight spreads the banks.
    var<workgroup> left: array<vec4<f32>, 576>;
    var<workgroup> right: array<vec4<f32>, 576>;

    fn byte(at: u32) -> u32 { return (weights[at / 4u] >> (at % 4u * 8u)) & 0xFFu; }
    fn word(at: u32) -> u32 {
      let first = weights[at / 4u];
      return select(first, (first >> 16u) | (weights[at / 4u + 1u] << 16u), (at & 2u) != 0u);
    }
    fn four_weights(block: u32, run: u32, i: u32) -> vec4<f32> { ${TILE_TYPES[type]} }
    fn four_inputs(at: u32) -> vec4<f32> {
      return vec4(input[at], input[at + 1u], input[at + 2u], input[at + 3u]);
    }
    fn add(sum: vec4<f32>, m: mat4x4<f32>, x: vec4<f32>) -> vec4<f32> {
      return fma(m[3], x.wwww, fma(m[2], x.zzzz, fma(m[1], x.yyyy, fma(m[0], x.xxxx, sum))));
    }

    @compute @workgroup_size(256)
    fn main(
      @builtin(local_invocation_index) thread: u32,
      @builtin(workgroup_id) place: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,
    ) {
      let tall = (shape.rows + 63u) / 64u;
      let tiles = tall * ((shape.columns + 63u) / 64u);
      let group = place.y * grid.x + place.x;
      let matrix = group / tiles;
      if (matrix >= matrices()) { return; }
      let top = group % tiles % tall * 64u;
      let first = group % tiles / tall * 64u;

      // A thread fetches part i of two rows and two columns, and sums every 16th of both.
      let lines = thread / 8u + vec2(0u, 32u);
      let i = thread % 8u;
      let rows = weights_of(matrix) + min(top + lines, vec2(shape.rows - 1u)) * shape.stride1;
      let columns = input_of(matrix) + i * 4u
        + min(first + lines, vec2(shape.columns - 1u)) * shape.input_stride1;
      let down = thread % 16u;
      let across = thread / 16u;

      var sums = mat4x4<f32>();
      for (var run = 0u; run < shape.depth / 32u; run++) {
        ${unrolled(2, (n) => `left[lines[${n}] * 9u + i] = four_weights(rows[${n}] + run / 8u, run % 8u, i);`)}
        ${unrolled(2, (n) => `right[lines[${n}] * 9u + i] = four_inputs(columns[${n}] + run * 32u);`)}
        workgroupBarrier();
        ${unrolled(8, addFour)}
        workgroupBarrier();
      }

      let result = sums; // Indexing the sums themselves by a variable would move them to memory.
      for (var n = 0u; n < 16u; n++) {
        let row = top + down + n % 4u * 16u;
        let column = first + across + n / 4u * 16u;
        if (row < shape.rows && column < shape.columns) {
          let at = shape.output_at + (matrix * shape.columns + column) * shape.rows + row;
          output[at] = result[n / 4u][n % 4u];
        }
      }
    }`;
}
