description: A variance taken in one pass, as mean(x * x) - mean(x) ** 2, cancels to noise here.
tensors:
  x: {shape: [33, 24], normal: [100, 0.1]}
  gamma: {shape: [24], uniform: [0.5, 1.5]}
ops:
  - {op: layer_norm, in: [x, gamma]}
