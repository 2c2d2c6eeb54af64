description: Both sides packed on every run, the right one as an f16 image or as a buffer.
sweep:
  - {TRANSPOSE: false, INTERLEAVE: false, IMAGE: true}
  - {TRANSPOSE: true, INTERLEAVE: true, IMAGE: true}
  - {TRANSPOSE: false, INTERLEAVE: true, IMAGE: false}
  - {TRANSPOSE: true, INTERLEAVE: false, IMAGE: false}
tensors:
  a: {shape: [29, 43], dtype: f16}
  b: {shape: [43, 35], dtype: f16}
ops:
  - {op: reshape_lhs, in: a, m0: 3, k0: 4, v0: 2, transpose: $TRANSPOSE, interleave: $INTERLEAVE, out: left}
  - op: reshape_rhs
    in: b
    n0: 8
    k0: 4
    h0: 2
    transpose: $(not TRANSPOSE)
    interleave: $INTERLEAVE
    export_to_cl_image: $IMAGE
    out: right
  - {op: matmul, in: [left, right], out: y}
outputs: [left, right, y]
expect: {kernels: 3}
