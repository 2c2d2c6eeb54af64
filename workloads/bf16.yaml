description: A dense layer, a convolution and causal attention in bf16, at sizes that tensor cores take.
tensors:
  x: {shape: [96, 256], dtype: bf16}
  w: {shape: [128, 256], dtype: bf16, const: true}
  b: {shape: [128], dtype: bf16, const: true}
  image: {shape: [1, 14, 14, 64], dtype: bf16}
  filters: {shape: [64, 3, 3, 64], dtype: bf16, const: true}
  q: {shape: [1, 2, 128, 64], dtype: bf16}
  k: {shape: [1, 2, 128, 64], dtype: bf16}
  v: {shape: [1, 2, 128, 64], dtype: bf16}
ops:
  - {op: matmul, in: [x, w], adj_rhs: true}
  - {op: add, in: [_, b]}
  - {op: gelu, out: dense}
  - {op: conv2d, in: [image, filters], pad: 1}
  - {op: relu, out: features}
  - {op: attention, in: [q, k, v], causal: true, out: attended}
outputs: [dense, features, attended]
expect: {kernels: 3}
