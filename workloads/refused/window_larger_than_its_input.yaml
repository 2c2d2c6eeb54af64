description: With its dilation the window spans 7 pixels, and the image has 6.
tensors:
  x: {shape: [1, 6, 6, 4]}
  w: {shape: [3, 3, 4]}
ops:
  - {op: depthwise_conv2d, in: [x, w], dilation: 3}
expect: {error: shape}
