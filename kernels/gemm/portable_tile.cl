{% include "include/frame.cl" %}
{% set partial = problem.n.size % tile.n0 if shifts else 0 %}
#define M0 {{ tile.m0 }}
#define N0 {{ tile.n0 }}
#define K0 {{ tile.k0 }}
#define TILES_M ((M + M0 - 1) / M0)
#define TILES_N ((N + N0 - 1) / N0)

/* GEMM: one work item computes a register tile of M0 x N0 results, K0 terms at a time, with no local memory. */
KERNEL {
  const index item = get_global_id(0), across = item % TILES_N, batch = item / (TILES_M * TILES_N);
  if (batch >= BATCHES) return;
  const index m = item / TILES_N % TILES_M * M0;
{% if partial %}
  /* The first tile stores only {{ partial }} columns and the others move left, so every load is whole. */
  const index n = across ? across * N0 - {{ tile.n0 - partial }} : 0;
{% else %}
  const index n = across * N0;
{% endif %}

  vec sums[M0];
  #pragma unroll
  for (int i = 0; i < M0; i++) sums[i] = 0;

  for (index k = 0; k < K; k += K0) {
{% if rhs_along_k %}
{% for column in range(tile.n0) %}
    const {{ vector(scalar, tile.k0) }} column{{ column }} = load_rhs(TENSORS, batch, k, n + {{ column }});
{% endfor %}
{% for step in range(tile.k0) %}
    const vec right{{ step }} = (vec)({% for column in range(tile.n0) %}{{ lane("column%d" % column, step, tile.k0) }}{{ ");" if loop.last else ", " }}{% endfor %}

{% endfor %}
{% else %}
{% for step in range(tile.k0) %}
    const vec right{{ step }} = load_rhs(TENSORS, batch, k + {{ step }}, n);
{% endfor %}
{% endif %}
{% if lhs_along_k %}
    #pragma unroll
    for (int i = 0; i < M0; i++) {
      /* Rows past the edge repeat the last one. They are not stored. */
      const {{ vector(scalar, tile.k0) }} left = load_lhs(TENSORS, batch, {{ "MIN(m + i, M - 1)" if problem.m.size % tile.m0 else "m + i" }}, k);
{% for step in range(tile.k0) %}
      sums[i] = multiply_add((vec)({{ lane("left", step, tile.k0) }}), right{{ step }}, sums[i]);
{% endfor %}
    }
{% else %}
{% for step in range(tile.k0) %}
    const {{ vector(scalar, tile.m0) }} left{{ step }} = load_lhs(TENSORS, batch, m, k + {{ step }});
{% for row in range(tile.m0) %}
    sums[{{ row }}] = multiply_add((vec)({{ lane("left%d" % step, row, tile.m0) }}), right{{ step }}, sums[{{ row }}]);
{% endfor %}
{% endfor %}
{% endif %}
  }

  #pragma unroll {{ tile.m0 if tile.m0 <= 8 else 1 }}
  for (int i = 0; i < M0; i++)
{% if partial %}
    if (across == 0) finish_partial(TENSORS, batch, m + i, 0, sums[i]);
    else
{% endif %}
    finish(TENSORS, batch, m + i, n, sums[i]);
}
