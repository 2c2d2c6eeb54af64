// y = relu(a @ b + bias), with TILE x TILE blocks of a and b in local memory.
__kernel void tiled_dense(__global const float *a, __global const float *b, __global const float *bias,
                          __global float *y, const int M, const int N, const int K) {
  __local float a_tile[TILE][TILE], b_tile[TILE][TILE];
  const int n = get_global_id(0), m = get_global_id(1);
  const int column = get_local_id(0), row = get_local_id(1);
  float sum = 0;
  for (int k = 0; k < K; k += TILE) {
    a_tile[row][column] = m < M && k + column < K ? a[m * K + k + column] : 0;
    b_tile[row][column] = n < N && k + row < K ? b[(k + row) * N + n] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < TILE; i++) sum += a_tile[row][i] * b_tile[i][column];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (m < M && n < N) y[m * N + n] = fmax(sum + bias[n], 0.0f);
}
