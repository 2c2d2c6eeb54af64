{# GEMV with an N-major matrix: weighted sums of its rows, which TEAM work items share along K. #}
{% include "include/frame.cl" %}
#define VECTORS {{ tile.vectors }}
#define UNROLL {{ tile.unroll }}
#define ACROSS {{ tile.width }}
#define TEAM {{ tile.team }}
#define BLOCK_N {{ block_n }}
#define BLOCKS_N ((N + BLOCK_N - 1) / BLOCK_N)
#define PART_DEPTH {{ part_depth }}

KERNEL {
{% if tile.team > 1 %}
  __local vec shared[TEAM][ACROSS];
{% endif %}
  const uint across = get_local_id(0) % ACROSS, member = get_local_id(0) / ACROSS, group = get_group_id(0);
  const index batch = group / BLOCKS_N % BATCHES, part = group / (BLOCKS_N * BATCHES);
  const index n = (index)(group % BLOCKS_N) * BLOCK_N + across * LANES;

  vec sums[VECTORS][M];
  for (int v = 0; v < VECTORS; v++)
    #pragma unroll
    for (int m = 0; m < M; m++) sums[v][m] = 0;

  for (index step = 0; step < PART_DEPTH; step += TEAM * UNROLL) {
    const index k = part * PART_DEPTH + step + member * UNROLL;
    {{ vector(scalar, tile.unroll) }} left[M];
    #pragma unroll
    for (int m = 0; m < M; m++) left[m] = load_lhs(TENSORS, batch, m, k);
    for (index v = 0; v < VECTORS; v++) {
      vec right[UNROLL];
      #pragma unroll
      for (int u = 0; u < UNROLL; u++) right[u] = load_rhs(TENSORS, batch, k + u, n + v * ACROSS * LANES);
      #pragma unroll
      for (int m = 0; m < M; m++) {
        vec sum = sums[v][m];
{% for u in range(tile.unroll) %}
        sum = {{ lane("left[m]", u, tile.unroll) }} * right[{{ u }}] + sum;
{% endfor %}
        sums[v][m] = sum;
      }
    }
  }

  for (index v = 0; v < VECTORS; v++) {
{% if tile.team > 1 %}
    #pragma unroll
    for (int m = 0; m < M; m++) {
      shared[member][across] = sums[v][m];
      barrier(CLK_LOCAL_MEM_FENCE);
      if (member == 0) {
        vec total = 0;
        for (int other = 0; other < TEAM; other++) total += shared[other][across];
        finish(TENSORS, part, batch, m, n + v * ACROSS * LANES, total);
      }
      barrier(CLK_LOCAL_MEM_FENCE);
    }
{% else %}
    #pragma unroll 1
    for (int m = 0; m < M; m++) finish(TENSORS, part, batch, m, n + v * ACROSS * LANES, sums[v][m]);
{% endif %}
  }
}
