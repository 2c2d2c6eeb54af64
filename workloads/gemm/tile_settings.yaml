description: The portable tile kernel with exactly this tile per work item, and a fused epilogue.
sweep:
  - {M0: 1, N0: 1, K0: 1, ADJ_LHS: false, ADJ_RHS: false}
  - {M0: 5, N0: 1, K0: 2, ADJ_LHS: false, ADJ_RHS: true}
  - {M0: 3, N0: 3, K0: 3, ADJ_LHS: true, ADJ_RHS: true}
  - {M0: 2, N0: 4, K0: 8, ADJ_LHS: false, ADJ_RHS: true}
  - {M0: 4, N0: 8, K0: 16, ADJ_LHS: true, ADJ_RHS: false}
  - {M0: 7, N0: 16, K0: 4, ADJ_LHS: false, ADJ_RHS: false}
tensors:
  a: {shape: [$(41 if ADJ_LHS else 23), $(23 if ADJ_LHS else 41)], uniform: [-0.25, 0.25]}
  b: {shape: [$(38 if ADJ_RHS else 41), $(41 if ADJ_RHS else 38)]}
  bias: {shape: [38]}
ops:
  - {op: matmul, in: [a, b], adj_lhs: $ADJ_LHS, adj_rhs: $ADJ_RHS, settings: {m0: $M0, n0: $N0, k0: $K0}}
  - {op: add, in: [_, bias]}
  - {op: tanh, out: y}
expect: {kernels: 1}
