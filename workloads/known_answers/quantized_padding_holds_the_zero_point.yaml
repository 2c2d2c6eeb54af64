description: The border of an 8-bit image holds the zero point, so it adds nothing.
sweep:
  - {OP: conv2d, W: [1, 1, 3, 1]}
  - {OP: depthwise_conv2d, W: [1, 3, 1]}
tensors:
  x: {shape: [1, 1, 2, 1], dtype: u8, values: [101, 102]}
  w: {shape: $W, dtype: s8, values: [2, 11, 101]}
ops:
  - {op: $OP, in: [x, w], pad: same, input_zero_point: 100, weight_zero_point: 1, out: y}
expect:
  values: {y: [210, 21]}
