description: >-
  A decoder block in the style of Llama, at SmolLM-135M's width: RMS norm, rotary embedding, causal attention
  whose heads share keys and values, and SwiGLU. The rotation fuses into attention.
params: {TOKENS: 64, HEADS: 9, SHARED: 3, HEAD: 64, HIDDEN: 1536, D: $(HEADS * HEAD), HALF: $(HEAD // 2)}
sweep: {T: [f32, f16]}
x-weights: &weights {dtype: $T, const: true, normal: [0, 0.04]}
x-gamma: &gamma {shape: [$D], dtype: $T, const: true, uniform: [0.5, 1.5]}
tensors:
  x: {shape: [1, $TOKENS, $D], dtype: $T, normal: [0, 1]}
  # In a trained model, a token's position times each pair's frequency.
  angles: {shape: [$TOKENS, $HALF], dtype: $T, const: true, uniform: [-3, 3]}
  gamma1: *gamma
  w_qkv: {<<: *weights, shape: [$(D + 2 * SHARED * HEAD), $D]}
  w_out: {<<: *weights, shape: [$D, $D]}
  gamma2: *gamma
  w_gate: {<<: *weights, shape: [$HIDDEN, $D]}
  w_up: {<<: *weights, shape: [$HIDDEN, $D]}
  w_down: {<<: *weights, shape: [$D, $HIDDEN]}
ops:
  # Work on constants, which is done once.
  - {op: cos, in: angles}
  - {op: concat, in: [_, _], axis: -1, out: cosines}
  - {op: sin, in: angles, out: sine}
  - {op: neg}
  - {op: concat, in: [_, sine], axis: -1, out: signed_sines}

  - {op: rms_norm, in: [x, gamma1]}
  - {op: matmul, in: [_, w_qkv], adj_rhs: true}
  - {op: reshape, shape: [1, $TOKENS, -1, $HEAD]}
  - {op: transpose, perm: [0, 2, 1, 3], out: heads}
  - {op: slice, in: heads, axis: 1, stop: $(HEADS + SHARED), out: qk}
  - {op: slice, in: heads, axis: 1, start: $(HEADS + SHARED), out: v}

  # Element i of a head turns with element i + HALF.
  - {op: slice, in: qk, axis: -1, stop: $HALF, out: low}
  - {op: slice, in: qk, axis: -1, start: $HALF}
  - {op: concat, in: [_, low], axis: -1}
  - {op: mul, in: [_, signed_sines], out: turned}
  - {op: mul, in: [qk, cosines]}
  - {op: add, in: [_, turned], out: rotated}
  - {op: slice, in: rotated, axis: 1, stop: $HEADS, out: q}
  - {op: slice, in: rotated, axis: 1, start: $HEADS, out: k}

  - {op: attention, in: [q, k, v], causal: true}
  - {op: transpose, perm: [0, 2, 1, 3]}
  - {op: reshape, shape: [1, $TOKENS, $D]}
  - {op: matmul, in: [_, w_out], adj_rhs: true}
  - {op: add, in: [_, x], out: attended}

  - {op: rms_norm, in: [attended, gamma2], out: normed}
  - {op: matmul, in: [normed, w_gate], adj_rhs: true}
  - {op: silu, out: gate}
  - {op: matmul, in: [normed, w_up], adj_rhs: true}
  - {op: mul, in: [_, gate]}
  - {op: matmul, in: [_, w_down], adj_rhs: true}
  - {op: add, in: [_, attended], out: y}
expect: {kernels: 8}
