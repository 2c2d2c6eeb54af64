description: Without the row's maximum subtracted, exp overflows here, and on default data it does not.
sweep: {MEAN: [100, -200], LOG: [false, true]}
tensors:
  x: {shape: [9, 203], normal: [$MEAN, 1]}
ops:
  - {op: softmax, in: x, log: $LOG}
