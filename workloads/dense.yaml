description: A dense layer with bias and GELU, in one kernel.
tensors:
  x: {shape: [128, 384]}
  w: {shape: [1536, 384], const: true}
  b: {shape: [1536], const: true}
ops:
  - {op: matmul, in: [x, w], adj_rhs: true}
  - {op: add, in: [_, b]}
  - {op: gelu, out: y}
expect: {kernels: 1}
