{# GEMV with a K-major matrix: TEAM work items reduce each dot product, over one split of K. #}
{% include "include/frame.cl" %}
#define COLUMNS {{ tile.columns }}
#define TEAM {{ tile.team }}
#define GROUP_SIZE {{ group_size }}
#define BLOCK_N {{ block_n }}
#define BLOCKS_N ((N + BLOCK_N - 1) / BLOCK_N)
#define PART_DEPTH {{ part_depth }}

{% if in_vectors %}
typedef vec partial;

INLINE partial add_products(vec left, vec right, partial sum) { return multiply_add(left, right, sum); }

INLINE scalar total_of(partial sum) {
  return {% for at in range(tile.lanes) %}{{ lane("sum", at, tile.lanes) }}{{ ";" if loop.last else " + " }}{% endfor %}

}
{% else %}
/* A GPU's lanes are separate registers, so one sum for all of them leaves room for more columns. */
typedef scalar partial;

INLINE partial add_products(vec left, vec right, partial sum) {
{% for at in range(tile.lanes) %}
  sum = {{ lane("left", at, tile.lanes) }} * {{ lane("right", at, tile.lanes) }} + sum;
{% endfor %}
  return sum;
}

INLINE scalar total_of(partial sum) { return sum; }
{% endif %}

KERNEL {
{% if tile.team > 1 %}
  __local scalar shared[COLUMNS][GROUP_SIZE];
{% endif %}
  const uint item = get_local_id(0), member = item % TEAM, group = get_group_id(0);
  const index batch = group / BLOCKS_N % BATCHES, part = group / (BLOCKS_N * BATCHES);
  const index first_n = (index)(group % BLOCKS_N) * BLOCK_N + item / TEAM * COLUMNS;

  for (index done = 0; done < BLOCK_N; done += GROUP_SIZE / TEAM * COLUMNS) {
    const index n = first_n + done;
    partial sums[M][COLUMNS];
    #pragma unroll
    for (int i = 0; i < M * COLUMNS; i++) sums[i / COLUMNS][i % COLUMNS] = 0;
    #pragma unroll {{ 1 if in_vectors else [8 // tile.columns, 1] | max }}
    for (index step = 0; step < PART_DEPTH; step += TEAM * LANES) {
      const index k = part * PART_DEPTH + step + member * LANES;
      vec right[COLUMNS];
      #pragma unroll
      for (int j = 0; j < COLUMNS; j++) right[j] = load_rhs(TENSORS, batch, k, n + j);
      #pragma unroll
      for (int m = 0; m < M; m++) {
        const vec left = load_lhs(TENSORS, batch, m, k);
        #pragma unroll
        for (int j = 0; j < COLUMNS; j++) sums[m][j] = add_products(left, right[j], sums[m][j]);
      }
    }

    scalar totals[M][COLUMNS];
    #pragma unroll
    for (int i = 0; i < M * COLUMNS; i++) totals[i / COLUMNS][i % COLUMNS] = total_of(sums[i / COLUMNS][i % COLUMNS]);
    #pragma unroll {{ 1 if in_vectors else "M" }}
    for (int m = 0; m < M; m++) {
{% if tile.team > 1 %}
      #pragma unroll
      for (int j = 0; j < COLUMNS; j++) shared[j][item] = totals[m][j];
      barrier(CLK_LOCAL_MEM_FENCE);
      for (int j = member; j < COLUMNS; j += TEAM) {
        scalar total = 0;
        for (int other = 0; other < TEAM; other++) total += shared[j][item - member + other];
        finish(TENSORS, part, batch, m, n + j, total);
      }
      barrier(CLK_LOCAL_MEM_FENCE);
{% else %}
      #pragma unroll 1
      for (int j = 0; j < COLUMNS; j++) finish(TENSORS, part, batch, m, n + j, totals[m][j]);
{% endif %}
    }
  }
}
