description: The derived bound lets a tie go either way, so a known answer pins it.
tensors:
  x: {values: [0.25, 0.75, 1.25, -0.25, -0.75, .nan, .inf, -.inf]}
ops:
  - {op: quantize, in: x, to: s8, scale: 0.5, zero_point: 3, out: y}
expect:
  values: {y: [3, 5, 5, 3, 1, 3, 127, -128]}
