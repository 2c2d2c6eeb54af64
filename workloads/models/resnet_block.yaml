description: >-
  A bottleneck block from the third stage of ResNet-50, with batch norm folded into the weights.
  Each bias and ReLU, and the residual sum, fuse into a convolution.
params:
  SIZE: 14
  WIDE: 1024
  NARROW: 256
  X: {nhwc: [1, $SIZE, $SIZE, $WIDE], nchw: [1, $WIDE, $SIZE, $SIZE]}
  W1: {nhwc: [$NARROW, 1, 1, $WIDE], nchw: [$NARROW, $WIDE, 1, 1]}
  W2: {nhwc: [$NARROW, 3, 3, $NARROW], nchw: [$NARROW, $NARROW, 3, 3]}
  W3: {nhwc: [$WIDE, 1, 1, $NARROW], nchw: [$WIDE, $NARROW, 1, 1]}
sweep: {LAYOUT: [nhwc, nchw], T: [f32, f16]}
x-weights: &weights {dtype: $T, const: true, normal: [0, 0.03]}
tensors:
  x: {shape: '$(X[LAYOUT])', layout: $LAYOUT, dtype: $T, uniform: [0, 2]}
  w1: {<<: *weights, shape: '$(W1[LAYOUT])'}
  w2: {<<: *weights, shape: '$(W2[LAYOUT])'}
  w3: {<<: *weights, shape: '$(W3[LAYOUT])'}
  b1: {<<: *weights, shape: [$NARROW]}
  b2: {<<: *weights, shape: [$NARROW]}
  b3: {<<: *weights, shape: [$WIDE]}
ops:
  - {op: conv2d, in: [x, w1, b1]}
  - {op: relu}
  - {op: conv2d, in: [_, w2, b2], pad: 1}
  - {op: relu}
  - {op: conv2d, in: [_, w3, b3]}
  - {op: add, in: [_, x]}
  - {op: relu, out: y}
expect: {kernels: 3}
