tensors:
  x: {values: [-1, 2, 3, 4]}
ops:
  - {op: rleu, in: x}
