description: An unlabelled image is nhwc, so PyTorch's shapes give a wrong channel count until x is labelled nchw.
tensors:
  x: {shape: [1, 3, 32, 32]}
  w: {shape: [16, 3, 5, 5]}
ops:
  - {op: conv2d, in: [x, w]}
expect: {error: shape}
