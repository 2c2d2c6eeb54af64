description: Floats in and out around an 8-bit product, with a zero point per row, in one kernel.
tensors:
  x: {shape: [33, 70]}
  x_zero: {shape: [33, 1], dtype: u8, uniform: [120, 135]}
  w: {shape: [70, 50], const: true}
ops:
  - {op: quantize, in: w, to: s8, scale: 0.008, out: w8}
  - {op: quantize, in: x, to: u8, scale: 0.009, zero_point: x_zero}
  - {op: matmul, in: [_, w8], lhs_zero_point: x_zero}
  - {op: dequantize, scale: 7.2e-5}
  - {op: relu, out: y}
expect: {kernels: 1}
