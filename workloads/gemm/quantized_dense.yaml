description: >-
  An 8-bit dense layer in one kernel, for each pair of dtypes, with a zero point and a scale per output
  channel. The scales keep the results inside s8.
sweep: {A: [u8, s8], B: [u8, s8], M: [3, 67]}
tensors:
  x: {shape: [$M, 131], dtype: $A}
  w: {shape: [75, 131], dtype: $B, const: true}
  w_zero: {shape: [75], dtype: $B, uniform: [$(120 if B == 'u8' else -8), $(136 if B == 'u8' else 8)], const: true}
  bias: {shape: [75], dtype: s32, const: true}
  scale: {shape: [75], uniform: [4e-4, 5.5e-4], const: true}
ops:
  - {op: matmul, in: [x, w], adj_rhs: true, lhs_zero_point: $(125 if A == 'u8' else -3), rhs_zero_point: w_zero}
  - {op: add, in: [_, bias], out: sums}
  - {op: requantize, to: s8, scale: scale, zero_point: 5}
  - {op: clamp, min: -120, max: 120, out: y}
outputs: [sums, y]
expect: {kernels: 1}
