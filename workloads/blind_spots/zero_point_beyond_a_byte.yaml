description: Padding adds nothing, even where the zero point that it holds does not fit the image's dtype.
sweep: {ZERO: [-40000, zero]}
tensors:
  x: {shape: [1, 7, 7, 3], dtype: u8}
  w: {shape: [20, 3, 3, 3], dtype: s8, const: true}
  zero: {dtype: s32, values: 300}
ops:
  - {op: conv2d, in: [x, w], pad: 1, input_zero_point: $ZERO, weight_zero_point: 3}
