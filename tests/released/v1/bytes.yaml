description: An 8-bit product, for which each kind of device has an instruction of its own.
tensors:
  a: {shape: [128, 256], dtype: u8}
  b: {shape: [256, 128], dtype: s8, const: true}
ops:
  - {op: matmul, in: [a, b]}
