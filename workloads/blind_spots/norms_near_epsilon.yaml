description: The variance is near epsilon, so a wrong epsilon, or one added outside the root, changes every result.
sweep: {OP: [layer_norm, rms_norm], T: [f32, f16]}
tensors:
  x: {shape: [9, 203], dtype: $T, normal: [0, 0.003]}
  gamma: {shape: [203], dtype: $T}
ops:
  - {op: $OP, in: [x, gamma]}
