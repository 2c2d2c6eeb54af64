description: Scores near 100 overflow exp, unless the maximum is subtracted and kept up to date along the keys.
sweep: {T: [f32, f16]}
tensors:
  q: {shape: [1, 2, 37, 16], dtype: $T, normal: [5, 0.5]}
  k: {shape: [1, 2, 150, 16], dtype: $T, normal: [5, 0.5]}
  v: {shape: [1, 2, 150, 16], dtype: $T, uniform: [0, 1]}
ops:
  - {op: attention, in: [q, k, v]}
