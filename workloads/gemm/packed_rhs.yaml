description: A packed right side in each block order, as a buffer and as an image, at ragged sizes.
sweep: {TRANSPOSE: [false, true], INTERLEAVE: [false, true], IMAGE: [false, true]}
params: {T: f32}
tensors:
  a: {shape: [2, 13, 37], dtype: $T}
  b: {shape: [2, 37, 45], dtype: $T, const: true}
  bias: {shape: [45], dtype: $T, const: true}
ops:
  - op: reshape_rhs
    in: b
    n0: 4
    k0: 8
    h0: 3
    transpose: $TRANSPOSE
    interleave: $INTERLEAVE
    export_to_cl_image: $IMAGE
    out: packed
  - {op: matmul, in: [a, packed], settings: {m0: 5}}
  - {op: add, in: [_, bias]}
  - {op: gelu, out: y}
expect: {kernels: 1}
