description: Padding counts in an average only if asked. What ceil_mode adds beyond the padding never does.
sweep:
  - {EXCLUDE: true, Y: [9, 15, 24]}
  - {EXCLUDE: false, Y: [6, 15, 12]}
tensors:
  x: {shape: [1, 1, 4, 1], values: [6, 12, 9, 24]}
ops:
  - op: pool2d
    in: x
    mode: avg
    size: [1, 3]
    stride: 2
    pad: [0, 0, 1, 1]
    ceil_mode: true
    exclude_padding: $EXCLUDE
    out: y
expect:
  values: {y: $Y}
