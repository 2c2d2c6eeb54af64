description: A kernel for every form of problem key.
tensors:
  a: {shape: [256, 512], dtype: f16}
  b: {shape: [512, 384], dtype: f16, const: true}
  c: {shape: [384, 512], dtype: f16}
  row: {shape: [1, 512], dtype: f16}
  wide: {shape: [300, 4100]}
  tall: {shape: [4100, 64], const: true}
  bytes: {shape: [128, 256], dtype: u8}
  codes: {shape: [256, 128], dtype: s8, const: true}
  image: {shape: [1, 28, 28, 64], dtype: f16}
  filters: {shape: [64, 3, 3, 64], dtype: f16, const: true}
  taps: {shape: [3, 3, 64], dtype: f16, const: true}
  q: {shape: [1, 4, 128, 64], dtype: f16}
  kv: {shape: [1, 2, 512, 64], dtype: f16}
  mask: {shape: [128, 512], dtype: f16}
  gamma: {shape: [512], dtype: f16, const: true}
ops:
  - {op: add, in: [wide, 1], out: map_light}
  - {op: cast, in: a, to: f32}
  - {op: tanh, out: map_heavy}
  - {op: transpose, in: c, perm: [1, 0], out: map_transposed}
  - {op: matmul, in: [a, b], out: two_results}
  - {op: sigmoid}
  - {op: cast, to: f32, out: second_result}
  - {op: matmul, in: [a, c], adj_rhs: true, out: product}
  - {op: relu, in: a}
  - {op: matmul, in: [_, b], out: computed}
  - {op: matmul, in: [row, c], adj_rhs: true, out: dots}
  - {op: matmul, in: [row, b], out: sums}
  - {op: matmul, in: [row, c], adj_rhs: true, settings: {strategy: row_dots}, out: forced}
  - {op: matmul, in: [a, b], settings: {strategy: portable_tile}, out: tiled}
  - {op: reshape_rhs, in: tall, n0: 4, k0: 4}
  - {op: matmul, in: [wide, _], out: packed}
  - {op: matmul, in: [bytes, codes], lhs_zero_point: 3}
  - {op: requantize, to: s8, scale: 0.001, out: quantized}
  - {op: conv2d, in: [image, filters], pad: same, stride: [1, 2], out: convolution}
  - {op: depthwise_conv2d, in: [image, taps], dilation: 2, out: window_weighted}
  - {op: pool2d, in: image, size: 3, stride: 2, out: window_max}
  - {op: pool2d, in: image, mode: avg, size: 2, out: window_sum}
  - {op: softmax, in: wide, out: rows_softmax}
  - {op: layer_norm, in: [a, gamma], out: rows_layer_norm}
  - {op: rms_norm, in: [c, gamma], out: rows_rms_norm}
  - {op: reduce, in: wide, mode: max, axes: [0], out: rows_across}
  - {op: reduce, in: wide, mode: min, axes: [1], out: rows_along}
  - {op: attention, in: [q, kv, kv], out: attention}
  - {op: attention, in: [q, kv, kv, mask], causal: true, out: attention_masked}
outputs: [map_light, map_heavy, map_transposed, two_results, second_result, product, computed, dots, sums, forced, tiled,
  packed, quantized, convolution, window_weighted, window_max, window_sum, rows_softmax, rows_layer_norm, rows_rms_norm,
  rows_across, rows_along, attention, attention_masked]
