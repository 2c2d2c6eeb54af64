version: 1
description: Every key of a workload and of a tensor.
tags: [released]
seed: 7
x-shared: &row {shape: [$N]}
params: {N: 4, HALF: $(N // 2)}
sweep: {T: [f32, F16]}
tensors:
  listed: {values: [[1, 2], [-3, 4]]}
  filled: {<<: *row, fill: 0.5}
  even: {<<: *row, uniform: [1, 2]}
  bell: {<<: *row, normal: [0, 3], const: true}
  plain: {shape: [1, $HALF, 2, $N], dtype: $T, layout: nhwc}
  single: {file: single.npy}
  zipped: {file: pair.npz, key: second}
  safe: {file: weights.safetensors}
  widened: {file: weights.safetensors, key: brain}
ops:
  - {op: RELU, in: listed, out: known}
  - {op: add, in: [filled, even]}
  - {op: add, in: [_, bell]}
  - {op: add, in: [_, single]}
  - {op: add, in: [_, zipped]}
  - {op: add, in: [_, safe]}
  - {op: add, in: [_, widened]}
  - {op: mul, in: [_, 2], out: sum}
  - {op: cast, in: plain, to: f32, out: image}
outputs: [known, sum, image]
expect:
  kernels: 3
  tolerance: {rtol: 1e-3, atol: 1e-3}
  known_failure: {reason: It has no beads for this., device: abacus}
  values:
    known: [[1, 2], [0, 4]]
    sum: {file: keys.npz, key: sum}
    image: {file: keys.npz, key: image}
