description: >-
  An inverted residual block of MobileNetV2 in 8 bits: expand, filter each channel, project, and add the input.
  Weights have a scale per channel. ReLU6 is the saturation of a u8 whose range is 0 to 6.
params: {SIZE: 28, NARROW: 32, WIDE: 192}
x-weights: &weights {dtype: s8, const: true, normal: [0, 40]}
x-bias: &bias {dtype: s32, const: true, uniform: [-4000, 4000]}
tensors:
  x: {shape: [1, $SIZE, $SIZE, $NARROW], layout: nhwc, dtype: u8, normal: [128, 40]}
  w1: {<<: *weights, shape: [$WIDE, 1, 1, $NARROW]}
  w2: {<<: *weights, shape: [3, 3, $WIDE]}
  w3: {<<: *weights, shape: [$NARROW, 1, 1, $WIDE]}
  b1: {<<: *bias, shape: [$WIDE]}
  b2: {<<: *bias, shape: [$WIDE]}
  b3: {<<: *bias, shape: [$NARROW]}
  scale1: {shape: [$WIDE], const: true, uniform: [0.006, 0.012]}
  scale2: {shape: [$WIDE], const: true, uniform: [0.006, 0.012]}
  scale3: {shape: [$NARROW], const: true, uniform: [0.0008, 0.0014]}
ops:
  - {op: conv2d, in: [x, w1, b1], input_zero_point: 128}
  - {op: requantize, to: u8, scale: scale1}
  - {op: depthwise_conv2d, in: [_, w2, b2], pad: 1}
  - {op: requantize, to: u8, scale: scale2}
  - {op: conv2d, in: [_, w3, b3]}
  - {op: requantize, to: u8, scale: scale3, zero_point: 128}
  - {op: dequantize, scale: 0.04, zero_point: 128, out: branch}
  - {op: dequantize, in: x, scale: 0.05, zero_point: 128}
  - {op: add, in: [_, branch]}
  - {op: quantize, to: u8, scale: 0.07, zero_point: 128, out: y}
expect: {kernels: 3}
