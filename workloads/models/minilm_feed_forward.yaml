description: >-
  The feed-forward block of the first layer of sentence-transformers/all-MiniLM-L6-v2, on its real
  weights, up to the residual sum that its layer norm reads. The first run downloads 91 MB.
tags: [hub]
params: {TOKENS: 128}
x-weights: &weights
  file: hf://sentence-transformers/all-MiniLM-L6-v2/model.safetensors
  dtype: f32
  const: true
tensors:
  x: {shape: [$TOKENS, 384], normal: [0, 1]}
  w1: {<<: *weights, shape: [1536, 384], key: encoder.layer.0.intermediate.dense.weight}
  b1: {<<: *weights, shape: [1536], key: encoder.layer.0.intermediate.dense.bias}
  w2: {<<: *weights, shape: [384, 1536], key: encoder.layer.0.output.dense.weight}
  b2: {<<: *weights, shape: [384], key: encoder.layer.0.output.dense.bias}
ops:
  - {op: matmul, in: [x, w1], adj_rhs: true}
  - {op: add, in: [_, b1]}
  - {op: gelu, out: hidden}
  - {op: matmul, in: [hidden, w2], adj_rhs: true}
  - {op: add, in: [_, b2]}
  - {op: add, in: [_, x], out: y}
expect: {kernels: 2}
