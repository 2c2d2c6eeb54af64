description: Different labels do not combine, even where the shapes agree.
tensors:
  a: {shape: [1, 4, 4, 4], layout: nhwc}
  b: {shape: [1, 4, 4, 4], layout: nchw}
ops:
  - {op: add, in: [a, b]}
expect: {error: layout}
