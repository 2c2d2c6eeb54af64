description: A choice made by multiplying would turn the infinity and the NaN that are not chosen into NaN.
tensors:
  x: {values: [.nan, -1, 2, -.inf, .inf]}
ops:
  - {op: less, in: [0, x]}
  - {op: where, in: [_, x, 7], out: positive}
  - {op: equal, in: [x, x], out: is_number}
outputs: [positive, is_number]
expect:
  values: {positive: [7, 7, 2, 7, .inf], is_number: [0, 1, 1, 1, 1]}
