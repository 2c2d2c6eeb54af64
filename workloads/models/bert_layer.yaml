description: >-
  An encoder layer of BERT, at MiniLM's width. One product gives q, k and v; splitting and joining
  the heads cost no kernel.
params: {BATCH: 2, TOKENS: 64, HEADS: 12, D: 384, HEAD: $(D // HEADS)}
sweep: {T: [f32, f16]}
x-weights: &weights {dtype: $T, const: true, normal: [0, 0.05]}
x-gamma: &gamma {shape: [$D], dtype: $T, const: true, uniform: [0.5, 1.5]}
tensors:
  x: {shape: [$BATCH, $TOKENS, $D], dtype: $T, normal: [0, 1]}
  # A token counts where this is 1.
  present: {shape: [$BATCH, 1, 1, $TOKENS], dtype: s32, uniform: [0, 1]}
  w_qkv: {<<: *weights, shape: [$(3 * D), $D]}
  b_qkv: {<<: *weights, shape: [$(3 * D)]}
  w_out: {<<: *weights, shape: [$D, $D]}
  b_out: {<<: *weights, shape: [$D]}
  gamma1: *gamma
  beta1: {<<: *weights, shape: [$D]}
  w_up: {<<: *weights, shape: [$(4 * D), $D]}
  b_up: {<<: *weights, shape: [$(4 * D)]}
  w_down: {<<: *weights, shape: [$D, $(4 * D)]}
  b_down: {<<: *weights, shape: [$D]}
  gamma2: *gamma
  beta2: {<<: *weights, shape: [$D]}
ops:
  - {op: matmul, in: [x, w_qkv], adj_rhs: true}
  - {op: add, in: [_, b_qkv]}
  - {op: reshape, shape: [$BATCH, $TOKENS, $(3 * HEADS), $HEAD]}
  - {op: transpose, perm: [0, 2, 1, 3], out: heads}
  - {op: slice, in: heads, axis: 1, stop: $HEADS, out: q}
  - {op: slice, in: heads, axis: 1, start: $HEADS, stop: $(2 * HEADS), out: k}
  - {op: slice, in: heads, axis: 1, start: $(2 * HEADS), out: v}

  - {op: cast, in: present, to: $T}
  - {op: where, in: [_, 0, -.inf], out: mask}
  - {op: attention, in: [q, k, v, mask]}
  - {op: transpose, perm: [0, 2, 1, 3]}
  - {op: reshape, shape: [$BATCH, $TOKENS, $D]}

  - {op: matmul, in: [_, w_out], adj_rhs: true}
  - {op: add, in: [_, b_out]}
  - {op: add, in: [_, x]}
  - {op: layer_norm, in: [_, gamma1, beta1], epsilon: 1e-12, out: attended}

  - {op: matmul, in: [attended, w_up], adj_rhs: true}
  - {op: add, in: [_, b_up]}
  - {op: gelu}
  - {op: matmul, in: [_, w_down], adj_rhs: true}
  - {op: add, in: [_, b_down]}
  - {op: add, in: [_, attended]}
  - {op: layer_norm, in: [_, gamma2, beta2], epsilon: 1e-12, out: y}
expect: {kernels: 7}
