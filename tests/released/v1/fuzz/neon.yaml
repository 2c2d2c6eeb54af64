x-fuzz: {pose: neon, choice: 3, fuse: false}
tensors:
  x: {values: [-1, 2, 3, 4]}
ops:
  - {op: relu, in: x}
