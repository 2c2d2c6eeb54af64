description: A hand-written kernel at two tile sizes, verified against the operators and timed beside generated code.
params: {M: 67, N: 131, K: 200}
sweep: {TILE: [8, 16]}
tensors:
  a: {shape: [$M, $K]}
  b: {shape: [$K, $N], const: true}
  bias: {shape: [$N], const: true}
ops:
  - {op: matmul, in: [a, b]}
  - {op: add, in: [_, bias]}
  - {op: relu, out: y}
kernel:
  file: tiled_dense.cl
  entry: tiled_dense
  args: [a, b, bias, y, {s32: $M}, {s32: $N}, {s32: $K}]
  global: [$((N + TILE - 1) // TILE * TILE), $((M + TILE - 1) // TILE * TILE)]
  local: [$TILE, $TILE]
  defines: {TILE: $TILE}
