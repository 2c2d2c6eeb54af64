__kernel void scale(__global const float *x, __global float *y, int n, float by, __local float *spare) {
  if (get_global_id(0) < n) y[get_global_id(0)] = x[get_global_id(0)] * by * ONE;
}
