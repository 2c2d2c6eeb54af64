tensors:
  x: {values: [-1, 2, 3, 4]}
ops:
  - {op: relu, in: x}
expect: {values: {out: [9, 9, 9, 9]}, known_failure: The answer is wrong.}
