description: A dense layer from one row to many, at sizes that no tile divides.
sweep: {M: [1, 17, 130], T: [f32, f16]}
params: {D: 97}
tensors:
  x: {shape: [$M, $D], dtype: $T}
  w: {shape: [$(4 * D), $D], dtype: $T, const: true}
  b: {shape: [$(4 * D)], dtype: $T, const: true}
ops:
  - {op: matmul, in: [x, w], adj_rhs: true}
  - {op: add, in: [_, b]}
  - {op: silu, out: y}
expect: {kernels: 1}
