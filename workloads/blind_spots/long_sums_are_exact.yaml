description: The bound on a long float sum is wider than one term. Integers have none, so a dropped term shows.
sweep: {AXIS: [0, 1]}
params: {SHAPES: [[262147, 3], [3, 262147]]}
tensors:
  x: {shape: '$(SHAPES[AXIS])', dtype: s32, uniform: [1, 1000]}
ops:
  - {op: reduce, in: x, axes: [$AXIS]}
