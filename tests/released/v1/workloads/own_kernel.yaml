description: Every key of a workload's own kernel.
sweep:
  - {FILE: scale.cl}
  - SOURCE: |
      __kernel void scale(__global const float *x, __global float *y, int n, float by, __local float *spare) {
        if (get_global_id(0) < n) y[get_global_id(0)] = x[get_global_id(0)] * by * ONE;
      }
tensors:
  x: {values: [1, 2, 3, 4]}
ops:
  - {op: mul, in: [x, 3], out: y}
kernel:
  file: $FILE
  source: $SOURCE
  entry: scale
  args: [x, y, {s32: 4}, {f32: 3}, {local: 16}]
  global: [4]
  local: 2
  defines: {ONE: 1}
expect: {values: {y: [3, 6, 9, 12]}}
