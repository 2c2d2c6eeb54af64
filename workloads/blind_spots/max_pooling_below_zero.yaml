description: Every pixel is negative, so padding that holds zero would win each window at the border.
sweep: {T: [f32, s8]}
tensors:
  x: {shape: [1, 7, 7, 19], dtype: $T, uniform: [-100, -1]}
ops:
  - {op: pool2d, in: x, size: 3, stride: 2, pad: 1}
