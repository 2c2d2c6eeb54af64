description: >-
  Work before and after a batched matmul, a diamond and two outputs make one kernel. Scaling the
  weights is work on constants, so it is done once.
tensors:
  x: {shape: [3, 40, 64]}
  w: {shape: [64, 50], dtype: s8, const: true}
  scale: {shape: [50], uniform: [0.005, 0.01], const: true}
ops:
  - {op: cast, in: w, to: f32}
  - {op: mul, in: [_, scale], out: weights}
  - {op: relu, in: x}
  - {op: matmul, in: [_, weights], out: t}
  - {op: sigmoid}
  - {op: mul, in: [_, t], out: y}
  - {op: cast, to: f16, out: y_half}
outputs: [y, y_half]
expect: {kernels: 1}
