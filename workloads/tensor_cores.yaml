description: One f16 layer on each GPU strategy. A device skips those that it lacks.
sweep: {STRATEGY: [hopper, mma, gpu_tiles]}
tensors:
  x: {shape: [2, 150, 392], dtype: f16}
  w: {shape: [392, 264], dtype: f16, const: true}
  b: {shape: [264], dtype: f16, const: true}
ops:
  - {op: matmul, in: [x, w], settings: {strategy: $STRATEGY}}
  - {op: add, in: [_, b]}
  - {op: gelu, approximate: true, out: y}
expect: {kernels: 1}
