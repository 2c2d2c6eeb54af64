description: A negative index counts from the end, and one out of range is clamped.
tensors:
  table: {values: [10, 20, 30]}
  indices: {dtype: s32, values: [-1, -3, -4, 3, 2147483647, -2147483648]}
ops:
  - {op: gather, in: [table, indices], out: y}
expect:
  values: {y: [30, 10, 10, 30, 30, 10]}
