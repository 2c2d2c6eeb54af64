description: Every setting, and every strategy that a workload can name.
sweep:
  - {S: {strategy: hopper}}
  - {S: {strategy: mma}}
  - {S: {strategy: gpu_tiles}}
  - {S: {strategy: cpu_blocks}}
  - {S: {strategy: row_dots}, ADJ: true}
  - {S: {strategy: row_sums}}
  - {S: {strategy: portable_tile}}
  - {S: {m0: 2, n0: 4, k0: 8}}
tensors:
  a: {shape: [2, 64], dtype: f16}
  b: {shape: [64, 64], dtype: f16}
ops:
  - {op: matmul, in: [a, b], adj_rhs: $ADJ, settings: $S, out: y}
