description: >-
  Causal attention aligns the last query with the last key, so the first of three queries sees neither
  of two keys. A row masked wholly gives zeros, by causal or by its mask.
tensors:
  q: {shape: [1, 2, 3, 1], fill: 0}
  k: {shape: [1, 1, 2, 1], fill: 1}
  v: {shape: [1, 1, 2, 1], values: [2, 6]}
  mask: {shape: [2, 1, 2], values: [0, 0, -.inf, 0]}
ops:
  - {op: attention, in: [q, k, v, mask], causal: true, out: y}
expect:
  values: {y: [0, 2, 4, 0, 0, 6]}
