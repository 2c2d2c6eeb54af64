description: The 2017 low-precision GEMM on its packed operands. The output stage keeps results inside u8.
sweep: {M: [1, 35]}
tensors:
  a: {shape: [$M, 61], dtype: u8}
  b: {shape: [61, 53], dtype: u8, const: true}
ops:
  - {op: interleave4x4, in: a, out: left}
  - {op: transpose1xw, in: b, out: right}
  - op: gemmlowp
    in: [left, right]
    a_offset: -126
    b_offset: -130
    output_offset: 175000
    output_mult_int: 3
    shift: 12
    out: y
expect: {kernels: 2}
